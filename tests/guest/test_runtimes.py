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
    guest.wait_until(lambda: holding(whole(stacks(guest, pid)), "Thread.run", "worker", "spin"))
    guest.wait_until(lambda: holding(whole(stacks(guest, pid, "--signal", "waits", "--all")), "Thread.run", "sleeper"))


@pytest.mark.wide
def test_a_kernel_function_gets_frames_once_no_call_of_it_would_be_lost(guest):
    def has(call, which, function):
        return any(function in row["frames"] for row in guest.json("latency", call, "--slowest")[which])

    def start():
        guest.sh(f"rm -f /tmp/stop; until [ -e /tmp/stop ]; do sleep 0.2; done | python3 {program} calls >/tmp/made &")

    guest.start_profd("interval = 2s\nbudget = 0\n[symbols]\ntimeout = 2m\n[locks]\nenabled = no\n"
                      "[waits]\nenabled = no\n[latency]\ndefaults = no\n")
    program = guest.put(PROGRAMS / "signals.py")
    for name in ("readv", "getppid"):
        guest.ctl("probe", "add", f"func:__x64_sys_{name}", "--name", f"in_{name}")
    start()
    wait_until(lambda: has("in_readv", "in_flight_calls", "read_input"), timeout=120, interval=1)
    made = guest.sh("touch /tmp/stop; until [ -s /tmp/made ]; do sleep 0.2; done; cat /tmp/made").stdout
    assert guest.json("latency", "in_readv", "--comm", "python3")["count"] == 1
    assert guest.json("latency", "in_getppid", "--comm", "python3")["count"] == pytest.approx(int(made), abs=1)
    guest.ctl("probe", "remove", "in_readv")
    start()
    wait_until(lambda: has("in_getppid", "slowest", "ask_for_parent"), timeout=120, interval=1)
