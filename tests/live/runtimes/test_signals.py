"""Every signal has a language's frames, and loses nothing when its programs are loaded again."""
import os
import subprocess
import time

import pytest
from harness import wait_until
from live.languages import PROGRAMS, holding, now, running, stacks

CONFIG = "budget = 0\n[latency]\ndefaults = no\n"
GETPPID = "syscalls:sys_enter_getppid"


def python(shape):
    return ["/usr/bin/python3", PROGRAMS / "signals.py", shape]


def listed(d, call, which):
    return [row["frames"] for row in d.json("latency", call, "--slowest").get(which, [])]


@pytest.mark.parametrize("spec", [
    "pair:syscalls:sys_enter_getppid:syscalls:sys_exit_getppid",
    pytest.param("syscall:getppid", marks=pytest.mark.wide),
    pytest.param("func:/lib/x86_64-linux-gnu/libc.so.6:getppid", marks=pytest.mark.wide)])
def test_calls_and_events_get_frames_and_none_is_lost_when_a_runtime_is_first_seen(daemon, spec):
    d = daemon("--interval", "1s", config=CONFIG)
    d.ctl("probe", "add", spec, "--name", "parent")
    d.ctl("probe", "add", "syscall:readv")
    d.ctl("boost", "-e", GETPPID, "--for", "5m")
    with running(d, python("calls"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        wait_until(lambda: any("ask_for_parent" in frames for frames in listed(d, "parent", "slowest")),
                   timeout=60)
        wait_until(lambda: holding(stacks(d, process.pid, "--signal", "event"), "calls", "ask_for_parent"))
        wait_until(lambda: any("read_input" in frames for frames in listed(d, "readv", "in_flight_calls")))
        made = int(process.communicate()[0])
    assert d.json("latency", "parent", "--pid", process.pid)["count"] == pytest.approx(made, abs=1)
    assert d.json("latency", "readv", "--pid", process.pid)["count"] == 1
    assert d.json("top", "--signal", "event", "--pid", process.pid)["total_events"] == pytest.approx(made, rel=0.03)


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


def test_why_names_the_function_that_waited(daemon):
    d = daemon(config=CONFIG)
    d.ctl("probe", "add", "syscall:clock_nanosleep")
    with running(d, python("naps")) as process:
        wait_until(lambda: any("nap" in stack["frames"] for stack in
                               d.json("why", "clock_nanosleep", "--pid", process.pid, check=False).get("stacks", [])),
                   timeout=60)
        assert d.json("top", "--signal", "waits", "--sort", "runtime", "--pid", process.pid, "--label", "runtime=python")["samples"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="contention takes two CPUs")
def test_a_wait_for_a_kernel_lock_has_the_function_that_caused_it(d):
    with running(d, python("mappers")) as process:
        wait_until(lambda: holding(stacks(d, process.pid, "--signal", "locks"), "Thread.run", "map_memory"), timeout=60)


def test_a_worker_that_waits_for_a_lock_is_told_from_one_that_waits_for_work(d):
    def waits(*flags):
        return stacks(d, process.pid, "--signal", "waits", "--label", "state=sleeping", *flags)

    with running(d, python("pool"), stdin=subprocess.PIPE) as process:
        wait_until(lambda: holding(waits("--all"), "serve"), timeout=60)
        process.stdin.close()
        wait_until(lambda: holding(waits(), "update_stock"))
        time.sleep(10)  # By now a thread that is judged alone rests wherever it first waited.
        since = now(d)
        found = wait_until(lambda: holding(waits("--since", since), "Thread.run"))
        assert found == holding(found, "serve", "update_stock")
        assert "update_stock" in [row["caller"] for row in d.json("locks", "--user", "--pid", process.pid)["rows"]]
