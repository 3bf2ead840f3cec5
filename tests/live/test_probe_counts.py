"""Counts and durations of watched calls, against planted ones and against bpftrace."""

import math
import os
import re
import subprocess

import pytest

from harness import require, run, tool, wait_until, workload
from live.probing import MS, NO_DEFAULTS, PROBES_ONLY, calls, function, probes, unskipped


@pytest.fixture
def ext4_file(tmp_path):
    if run(["stat", "-f", "-c", "%T", tmp_path]).stdout.strip() != "ext2/ext3":
        pytest.skip("the temporary directory is not on ext4")
    return {"FILE": str(tmp_path / "file")}


@pytest.fixture
def map_reader():
    """Another process that is forever in a system call on a BPF map."""
    process = subprocess.Popen([tool("read_a_map")])
    yield
    process.kill()
    assert process.wait() == -9


@pytest.mark.sanitize
def test_fsyncs_are_counted_exactly_across_many_drains(daemon, ext4_file, tmp_path):
    d = daemon("--interval", "100ms", config=PROBES_ONLY)
    calls(d, "fsync", 500, -3000, env=ext4_file)
    fsync = d.json("latency", "ext4_sync_file", "--by", "dev", "--slowest")
    assert (fsync["count"], fsync["unmatched"], fsync["errors"]) == (500, 0, 0)
    assert sum(bucket["count"] for bucket in fsync["buckets"]) == 500
    assert fsync["rows"][0]["dev"] == run(["stat", "-c", "%m", tmp_path]).stdout.strip()
    assert fsync["slowest"][0]["duration_ns"] == fsync["max_ns"]
    assert any(call["fields"].get("ino") == str(os.stat(ext4_file["FILE"]).st_ino)
               and "ext4_sync_file" in call["frames"] for call in fsync["slowest"])


def test_a_million_system_calls(daemon, map_reader):
    d = daemon("--interval", "100ms", config=NO_DEFAULTS + "probes = syscall:getppid\n")
    calls(d, "getppid", 1_000_000, 1000)
    counted = d.json("latency", "getppid")
    assert (counted["count"], counted["unmatched"], counted["lost"]) == (1_000_000, 0, 0)


def test_a_million_user_calls_on_four_threads(daemon, map_reader):
    d = daemon("--interval", "100ms", config=NO_DEFAULTS + f"probes = {function('tick')}\n")
    calls(d, "threads", 250_000)
    counted = d.json("latency", "tick")
    assert (counted["count"], counted["unmatched"], counted["lost"]) == (1_000_000, 0, 0)


@pytest.mark.skipif(tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 10),
                    reason="before Linux 6.10 nothing makes up for a program that the kernel skips")
def test_a_million_tracepoint_pairs(daemon, map_reader):
    d = daemon("--interval", "100ms", config=NO_DEFAULTS)
    d.ctl("probe", "add", "--name", "any", "--enter", "raw_syscalls:sys_enter",
          "--exit", "raw_syscalls:sys_exit")
    calls(d, "getppid", 0)
    overhead = 2 * d.json("latency", "any", "--comm", "calls")["count"]
    calls(d, "getppid", 1_000_000, 1000)  # It also sleeps after each thousand.
    counted = d.json("latency", "any", "--comm", "calls")
    assert counted["count"] == 1_001_000 + overhead


def test_a_pair_that_is_one_system_call_is_exact(daemon, map_reader):
    d = daemon("--interval", "100ms", config=NO_DEFAULTS)
    d.ctl("probe", "add", "--name", "parent", "--enter", "syscalls:sys_enter_getppid",
          "--exit", "syscalls:sys_exit_getppid")
    calls(d, "getppid", 300_000, 1000)
    assert d.json("latency", "parent")["count"] == 300_000


def test_events_are_counted_by_error_and_stack(daemon):
    d = daemon(config=NO_DEFAULTS)

    def attempt(name):
        d.ctl("probe", "add", f"{name}=count:syscalls:sys_exit_fchdir")
        calls(d, "errors")
        return d.json("latency", name)

    counted = unskipped(d, attempt)
    assert counted["errors_by_name"] == {"EBADF": 7, "ENOTDIR": 3}
    assert counted["count"] == sum(event["count"] for event in counted["events"]) == 11
    assert all(event["frames"] for event in counted["events"])


def test_events_that_the_kernel_skips_are_shown_as_lost(daemon, map_reader):
    d = daemon(config=NO_DEFAULTS + "probes = count:syscalls:sys_exit_fchd*\n")
    calls(d, "errors")
    counted = d.json("latency", "sys_exit_fchdir")
    assert counted["count"] <= 11 <= counted["count"] + counted["lost"]


def test_a_result_that_is_an_address_is_not_shown(daemon, tmp_path):
    """The heap of a program that is not position-independent lies below 2 GB."""
    (tmp_path / "heap.c").write_text("#include <unistd.h>\nint main() { sbrk(4096); getppid(); }")
    run([require("gcc"), "-no-pie", "heap.c", "-o", "heap"], cwd=tmp_path)
    d = daemon(config=NO_DEFAULTS + "probes = syscall:brk syscall:getppid\n")
    d.run([tmp_path / "heap"])
    results = {name: [call.get("result") for call in d.json("latency", name, "--slowest")["slowest"]]
               for name in ("brk", "getppid")}
    assert set(results["brk"]) == {None} and results["getppid"][0] > 0


def test_counts_agree_with_bpftrace(daemon, tmp_path):
    d = daemon(config=NO_DEFAULTS + f"probes = syscall:clock_nanosleep {function('doze')}\n")
    script = (f"uprobe:{workload('calls')}:doze /pid == cpid/ {{ @doze = count() }} "
              "tracepoint:syscalls:sys_exit_clock_nanosleep /pid == cpid/ "
              "{ @clock_nanosleep = count() }")
    theirs = d.run([require("bpftrace"), "-e", script, "-c", f"{workload('calls')} nest 12"])
    counts = dict(re.findall(r"@(\w+): (\d+)", theirs.stdout))
    assert int(counts["doze"]) == 13
    for name in ("doze", "clock_nanosleep"):
        assert d.json("latency", name, "--comm", "calls")["count"] == int(counts[name])


@pytest.mark.timing
def test_quantiles_are_within_3_percent_of_the_callers_timing(daemon):
    d = daemon(config=NO_DEFAULTS + f"probes = {function('vary')}\n")
    # Real-time priority keeps other work from coming between the probe and the caller's clock.
    printed = d.run(["chrt", "-f", "1", workload("calls"), "varied", "200"], check=False)
    if printed.returncode:
        printed = calls(d, "varied", 200)
    own = sorted(map(int, printed.stdout.split()))
    ours = d.json("latency", "vary")
    assert ours["count"] == len(own) == 200
    for percent in (50, 90, 99):
        expected = own[math.ceil(len(own) * percent / 100) - 1]
        assert ours[f"p{percent}_ns"] == pytest.approx(expected, rel=0.03)
    assert ours["sum_ns"] == pytest.approx(sum(own), rel=0.03)


@pytest.mark.timing
def test_the_split_is_exact_for_calls_shorter_than_a_tick(daemon):
    d = daemon(config=NO_DEFAULTS + f"probes = {function('flicker')}\n")
    own_cpu_ns = int(calls(d, "flicker", 300).stdout)
    ours = d.json("latency", "flicker")
    assert ours["on_cpu_ns"] == pytest.approx(own_cpu_ns, rel=0.15)
    assert ours["blocked_ns"] >= 300 * MS
    assert ours["on_cpu_ns"] + ours["run_queue_ns"] + ours["blocked_ns"] == ours["sum_ns"]


@pytest.mark.timing
def test_run_queue_time_is_told_from_cpu_time(daemon):
    d = daemon(config=NO_DEFAULTS + f"probes = {function('compute')} run_queue\n")
    d.run(["taskset", "-c", str(min(os.sched_getaffinity(0))), "sh", "-c",
           'for competitor in 1 2 3; do "$0" tail 9 & done; wait', workload("calls")])
    compute = d.json("latency", "compute")
    assert compute["on_cpu_ns"] == pytest.approx(27 * 15 * MS, rel=0.25)
    assert compute["run_queue_ns"] > compute["on_cpu_ns"]
    assert compute["blocked_ns"] < compute["sum_ns"] / 20
    queued = d.json("latency", "run_queue", "--during", "compute")
    assert queued["sum_ns"] == pytest.approx(compute["run_queue_ns"], rel=0.15)


def test_full_histograms_cost_labels_and_no_calls(daemon):
    d = daemon(config=NO_DEFAULTS + "entries = 16\nprobes = syscall:getppid\n")
    for _ in range(40):
        calls(d, "getppid", 1000)
    counted = d.json("latency", "getppid", "--by", "comm")
    rows = {row["comm"]: row["count"] for row in counted["rows"]}
    assert rows["[other]"] > 0 and counted["lost"] == 0
    assert counted["count"] == 40_000
    assert "histograms were full" in d.ctl("latency", "getppid").stdout


def test_as_many_rows_fit_as_the_manual_says(daemon):
    """6,000 processes in one interval, of the 6,144 entries that there are by default."""
    d = daemon("--interval", "1m", config=NO_DEFAULTS + "probes = syscall:exit\n")
    calls(d, "forks", 6000)
    counted = d.json("latency", "exit", "--by", "pid", "-n", "0")
    assert counted["count"] == 6000 and len(counted["rows"]) == 6000


def test_the_threads_of_one_process_do_not_fill_the_histograms(daemon):
    """Each thread's sleeps fall in dozens of buckets, which all threads could share."""
    d = daemon("--interval", "1h", config=NO_DEFAULTS + "entries = 600\nprobes = syscall:clock_nanosleep\n")
    d.run(["/usr/bin/python3", "-c", "import threading, time\nfor _ in range(30):\n"
           " threading.Thread(target=lambda: [time.sleep(1e-4 * 1.15**i) for i in range(55)]).start()"])
    rows = d.json("latency", "clock_nanosleep", "--by", "comm")["rows"]
    assert [(row["comm"], row["count"]) for row in rows] == [("python3", 30 * 55)]


@pytest.mark.timing
def test_a_governed_probe_keeps_its_count_and_then_pauses(daemon):
    config = NO_DEFAULTS.replace("budget = 0", "budget = 0.05") + "probes = syscall:getppid\n"
    d = daemon("--interval", "1s", config=config)
    made, divisors = 0, set()

    def paused():
        nonlocal made
        calls(d, "getppid", 200_000)
        made += 200_000
        counted, probe = d.json("latency", "getppid"), probes(d)["getppid"]
        if probe["state"] == "watched":
            assert counted["count"] == made
            divisors.add(probe["divisor"])
        return probe["state"] == "paused"

    wait_until(paused, timeout=60)
    assert max(divisors) > 1
