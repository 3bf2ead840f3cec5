"""Calls that nest, hang, or never end, for each kind of probe."""

import signal
import subprocess

import pytest

from harness import TOP, require, run, wait_until, workload
from live.probing import MS, calls, function, release, start_blocked, unskipped
from live.probing import d, shared  # noqa: F401

# Ways to watch the workload's blocking read. Without a key a pair stays on its thread.
READ_PROBES = {
    "function": [function, "blocked"],
    "syscall": [str, "syscall:read"],
    "pair": [str, "pair:syscalls:sys_enter_read:raw_syscalls:sys_exit"],
}


def watch_read(d, kind, name):
    make, text = READ_PROBES[kind]
    d.ctl("probe", "add", make(text), "--name", name)


def durations(d, name, *flags):
    return [call["duration_ns"] for call in d.json("latency", name, "--slowest", *flags)["slowest"]]


def in_flight(d, name, process):
    listed = d.json("latency", name, "--pid", str(process.pid))["in_flight_calls"]
    return listed[0] if listed and listed[0]["duration_ns"] > 100 * MS else None


def watch_marks(d, name, enter="getuid"):
    d.ctl("probe", "add", "--name", name, "--enter", f"syscalls:sys_enter_{enter}",
          "--exit", "syscalls:sys_enter_getgid")


def steps(lengths):
    return [outer - inner for outer, inner in zip(lengths, lengths[1:] + [0])]


@pytest.mark.sanitize
def test_a_function_nests_in_itself_and_in_others(d):
    d.ctl("probe", "add", function("outer"), function("recurse"), "syscall:clock_nanosleep")
    calls(d, "nest", 3)
    levels = durations(d, "outer") + durations(d, "recurse")
    assert len(levels) == 4 and min(steps(levels)) >= 10 * MS
    sleeps = d.json("latency", "clock_nanosleep", "--by", "during")["rows"]
    assert {row["during"]: row["count"] for row in sleeps} == {
        "outer": 1, "outer;recurse": 1, "outer;recurse;recurse": 1,
        "outer;recurse;recurse;recurse": 1}


def test_deep_recursion_is_timed_at_every_level(d):
    d.ctl("probe", "add", function("recurse"), "--name", "deep")
    calls(d, "nest", 30)
    deep = d.json("latency", "deep")
    assert (deep["count"], deep["unmatched"], deep["in_flight"]) == (30, 0, 0)
    assert deep["sum_ns"] >= sum(range(31)) * 10 * MS
    assert min(steps(durations(d, "deep"))) >= 10 * MS


def test_a_pair_nests_in_itself_and_past_the_limit_is_counted_as_lost(d):
    def attempt(name):
        watch_marks(d, name)
        calls(d, "marks", 70)
        return d.json("latency", name)

    marks = unskipped(d, attempt)
    assert (marks["count"], marks["lost_calls"], marks["unmatched"]) == (64, 6, 0)
    assert marks["max_ns"] >= 700 * MS
    assert marks["buckets"][0]["le_ns"] >= 70 * MS  # No end of a lost call was taken for another's.


@pytest.mark.parametrize("kind", ["function", "syscall"])
def test_a_killed_thread_invents_nothing(d, kind):
    watch_read(d, kind, f"killed_{kind}")
    process = start_blocked(d)
    wait_until(lambda: in_flight(d, f"killed_{kind}", process))
    before = d.json("latency", f"killed_{kind}")
    process.send_signal(signal.SIGKILL)
    process.wait()
    after = d.json("latency", f"killed_{kind}")
    assert (after["count"], after["in_flight"]) == (before["count"], 0)
    assert after["unmatched"] == before["unmatched"] + 1


def test_a_pair_whose_thread_exits_is_unmatched(d):
    def attempt(name):
        watch_marks(d, name, enter="getppid")
        calls(d, "getppid", 3)
        return d.json("latency", name)

    ended = unskipped(d, attempt)
    assert (ended["count"], ended["in_flight"], ended["unmatched"]) == (0, 0, 3)


@pytest.mark.parametrize("kind", ["function", "syscall", "pair"])
@pytest.mark.timing
def test_attaching_in_the_middle_of_a_call_invents_nothing(d, kind):
    name = f"late_{kind}"
    watch_read(d, kind, name)
    process = start_blocked(d)
    wait_until(lambda: in_flight(d, name, process))
    d.ctl("probe", "remove", name)
    watch_read(d, kind, name)
    assert not in_flight(d, name, process)
    before = d.json("latency", name)["unmatched"]
    release(process)
    after = d.json("latency", name)
    assert after["max_ns"] < 100 * MS and after["in_flight"] == 0
    assert after["unmatched"] > before


@pytest.mark.parametrize("kind", ["function", "syscall", "pair"])
@pytest.mark.timing
def test_a_blocked_call_shows_with_its_age_and_stack(d, kind):
    name = f"hung_{kind}"
    watch_read(d, kind, name)
    process = start_blocked(d)
    first = wait_until(lambda: in_flight(d, name, process))
    later = wait_until(lambda: (c := in_flight(d, name, process)) and "main" in c["frames"]
                       and c["duration_ns"] > first["duration_ns"] and c)
    assert "blocked" in later["frames"] and any("pipe_read" in f for f in later["frames"])
    assert later["blocked_ns"] > later["duration_ns"] / 2
    release(process)
    ended = d.json("latency", name)
    assert ended["in_flight"] == 0 and ended["max_ns"] > later["duration_ns"]


def test_a_keyed_call_shows_in_flight_and_ends_on_another_thread(d):
    d.ctl("probe", "add", "--name", "lifetime", "--enter", "task:task_newtask",
          "--exit", "sched:sched_process_exit", "--key", "pid")
    shell = d.spawn(["sh", "-c", '/bin/true; "$0" block; true', workload("calls")],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    shell.stdout.readline()
    call = wait_until(lambda: in_flight(d, "lifetime", shell))
    assert int(call["fields"]["pid"]) != shell.pid and "blocked_ns" not in call
    release(shell)
    ended = d.json("latency", "lifetime")
    assert ended["count"] + ended["lost"] >= 2 and ended["unsplit_ns"] == ended["sum_ns"]
    assert ended["max_ns"] > call["duration_ns"]


@pytest.mark.timing
def test_a_longjmp_leaves_no_call_behind(d):
    d.ctl("probe", "add", function("leave"))
    calls(d, "jump")
    left = d.json("latency", "leave")
    assert (left["count"], left["unmatched"]) == (1, 1) and left["max_ns"] < 200 * MS


def test_exit_exec_and_fork_leave_nothing_stuck(d):
    d.ctl("probe", "add", "syscall:all", function("replace"))
    process = start_blocked(d, "exec")
    replace = d.json("latency", "replace")
    assert (replace["count"], replace["in_flight"], replace["unmatched"]) == (0, 0, 1)
    release(process)
    d.run("/bin/true; /bin/true; true")
    rows = {row["name"]: row for row in d.json("latency", "-n", "0")["rows"]}
    assert (rows["execve"]["count"] - rows["execve"]["errors"], rows["exit_group"]["count"]) == (5, 4)
    assert rows["clone"]["count"] == 2
    for name in ("execve", "exit_group", "clone", "rt_sigreturn"):
        assert (rows[name]["in_flight"], rows[name]["unmatched"]) == (0, 0), name


def test_execveat_ends_although_the_kernel_renumbers_it(d):
    d.ctl("probe", "add", "plain=syscall:execve", "at=syscall:execveat")
    calls(d, "fexec")
    for name in ("at", "plain"):  # The workload itself is started by execve.
        counted = d.json("latency", name)
        assert (counted["count"] - counted["errors"], counted["unmatched"]) == (1, 0), name


def test_a_restart_is_not_an_error(d):
    d.ctl("probe", "add", "syscall:read", "--name", "interrupted")
    d.ctl("probe", "add", "syscall:fchdir")
    process = start_blocked(d, "interrupted")
    wait_until(lambda: d.json("latency", "interrupted")["restarts"] >= 3)
    release(process)
    assert d.json("latency", "interrupted")["errors"] == 0
    calls(d, "errors")
    assert d.json("latency", "fchdir")["errors_by_name"] == {"EBADF": 7, "ENOTDIR": 3}


def test_32_bit_system_calls_have_their_own_names(d, tmp_path):
    program = tmp_path / "calls32"
    built = run([require("gcc"), "-m32", "-D_GNU_SOURCE", TOP / "tests/workloads/calls.c",
                 "-o", program], check=False)
    try:
        usable = built.returncode == 0 and run([program, "getppid", "1"]).returncode == 0
    except OSError:
        usable = False
    if not usable:
        pytest.skip("this machine cannot build or run 32-bit programs")
    # The 32-bit getppid is 64, which is the native number of semget.
    d.ctl("probe", "add", "syscall:getppid", "--name", "parent32")
    d.ctl("probe", "add", "syscall:semget")
    d.run([program, "getppid", "25"])
    assert d.json("latency", "parent32")["count"] == 25
    assert d.json("latency", "semget")["count"] == 0


def test_two_probes_of_one_function_do_not_disturb_each_other(d):
    for name in ("first", "second"):
        d.ctl("probe", "add", function("recurse"), "--name", name)
    calls(d, "nest", 2)
    for name in ("first", "second"):
        counted = d.json("latency", name)
        assert (counted["count"], counted["unmatched"]) == (2, 0)


def test_probes_may_share_a_tracepoint(d):
    def attempt(name):
        names = (f"{name}_one", f"{name}_other")
        for each in names:
            watch_marks(d, each)
        calls(d, "marks", 2)
        d.ctl("probe", "remove", names[0])
        calls(d, "marks", 1)
        return [d.json("latency", each, "--comm", "calls")["count"] for each in names]

    assert unskipped(d, attempt) == [2, 3]
