"""The steps of language runtimes on older kernels, and a runtime in a container."""
import pytest
from harness import tool, wait_until
from live.languages import PROGRAMS, holding, stacks, whole

CONFIG = "budget = 0\n[symbols]\ntimeout = 2m\n[locks]\nenabled = no\n[latency]\nenabled = no\n"
# The container has its own /srv, so the interpreter has a path that the host lacks.
CONTAINER = """
cp /usr/bin/python3 /tmp/interpreter
unshare --mount --pid --fork --kill-child --mount-proc sh -c '
    mount -t tmpfs none /srv; mv /tmp/interpreter {shapes} /srv
    exec /srv/interpreter /srv/shapes.py threads' >/dev/null 2>&1 &
until pgrep -x interpreter; do sleep 0.1; done
"""


def test_every_program_loads_with_the_steps_of_all_runtimes(guest):
    result = guest.sh([guest.put(tool("load_all_runtimes"))], timeout=600, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "cpu: loaded" in result.stdout and "latency trampolines: loaded" in result.stdout


@pytest.mark.usually_on("6.1")
def test_python_in_its_own_namespaces_has_frames_when_it_runs_and_when_it_waits(guest):
    guest.start_profd(CONFIG)
    pid = guest.sh(CONTAINER.format(shapes=guest.put(PROGRAMS / "shapes.py"))).stdout.strip()
    wait_until(lambda: holding(whole(stacks(guest, pid)), "Thread.run", "worker", "spin"), timeout=120, interval=1)
    wait_until(lambda: holding(whole(stacks(guest, pid, "--signal", "waits", "--all")), "Thread.run", "sleeper"),
               timeout=60, interval=1)
