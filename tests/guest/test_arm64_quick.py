"""The one arm64 run in CI. It is marked wide because `make test` does not cross-compile."""
import contextlib

import pytest
from harness.arm64 import Arm64Guest
from harness.guest import FOR_EMULATION
from live.stacks import MAIN, folded, matching

# Emulation makes profd look dear, and the verifier takes seconds over each program.
UNUSED = "waits blockers locks latency event memory cgroups incidents machine machine_events processes".split()
CONFIG = f"budget = off\n{FOR_EMULATION}[cpu]\nfrequency = 49\n" + "".join(f"[{name}]\nenabled = no\n" for name in UNUSED)


@pytest.mark.wide
def test_top_names_a_planted_function_and_its_stack_is_whole():
    """The program has no frame pointers, and signs its return addresses."""
    with contextlib.closing(Arm64Guest("6.12", cpus=1)) as guest:
        guest.start_profd(CONFIG)
        pid = guest.sh(f"{guest.workload('stack_shapes_signed')} plain 3000 >/dev/null & echo $!").stdout.strip()

        def stacks(*window):
            return folded(guest, "--pid", pid, "--user", *window).get("plain")

        def whole(found):
            return matching(found, rf"^{MAIN};outer;inner;spin$").total() if found else 0

        guest.wait_until(lambda: whole(stacks()), what="its unwind tables")
        window = "--since", guest.json("top")["until"]
        found = guest.wait_until(lambda: (found := stacks(*window)) and found.total() >= 50 and found, what="samples")
        assert whole(found) > 0.8 * found.total(), found
        assert guest.json("top", "--pid", pid, "--user", *window)["rows"][0]["symbol"] == "spin"
        guest.finish_test()
