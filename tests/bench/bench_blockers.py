"""What the blockers signal costs, beside what bcc's offwaketime does, in bpftrace."""

import os
import re
import statistics
import subprocess
import time

import pytest

from bench.bench_waits import OTHERS_OFF, SLEEPERS, percent_of_machine
from harness import require, wait_until, workload
from harness.base import spawn
from live.waiting import start_waiter

ROUNDS = 9
LOADS = {"pipe": ["pipe", "-l", "200000"], "messaging": ["messaging", "-g", "4", "-l", "400"]}
OFFWAKETIME = """
tracepoint:sched:sched_waking /cgroup == cgroupid("%(cgroup)s")/ { @waker[args->pid] = comm; @from[args->pid] = kstack; }
tracepoint:sched:sched_switch /cgroup == cgroupid("%(cgroup)s")/ {
    @since[args->prev_pid] = nsecs;
    $since = @since[args->next_pid];
    if ($since) { @time[@waker[args->next_pid], @from[args->next_pid], args->next_comm, kstack, ustack] = sum(nsecs - $since); }
}
interval:ms:100 /!@ready/ { @ready = 1; printf("ready\\n"); }
END { clear(@time); clear(@since); clear(@waker); clear(@from); }
"""


def config(blockers):
    return f"budget = 0\ninterval = 2s\n{OTHERS_OFF}[blockers]\nenabled = {'yes' if blockers else 'no'}\n"


def entry(d):
    return next(entry for entry in d.json("status")["collectors"] if entry["name"] == "blockers")


def seconds(d, load):
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if load == "pipe" else []
    return float(re.search(r"Total time: ([\d.]+)", d.run([*pin, require("perf"), "bench", "sched", *LOADS[load]]).stdout)[1])


def hold_somebody_up(d):
    victim = d.spawn([workload("blocked"), "gate", "1"], stdout=subprocess.DEVNULL)
    wait_until(lambda: entry(d)["hooked"], timeout=30)
    return victim


@pytest.mark.parametrize("load", LOADS)
def bench_sched(daemon, report, load):
    d = daemon(config=config(False))
    times = {"off": [], "on": [], "hooked": [], "bpftrace": []}
    for _ in range(ROUNDS):
        d.restart(config=config(False))
        times["off"].append(seconds(d, load))
        d.restart(config=config(True))
        d.run([require("perf"), "bench", "sched", "pipe", "-l", "100000"])  # The programs are loaded meanwhile.
        times["on"].append(seconds(d, load))
        victim = hold_somebody_up(d)
        times["hooked"].append(seconds(d, load))
        victim.kill()
    d.restart(config=config(False))
    peer = spawn([require("bpftrace"), "-q", "-B", "line", "-e", OFFWAKETIME % {"cgroup": d.cgroup.path}], stdout=subprocess.PIPE)
    try:
        assert peer.stdout.readline() == "ready\n"
        times["bpftrace"] = [seconds(d, load) for _ in range(3)]
    finally:
        peer.terminate()
        peer.communicate()
    median = {name: statistics.median(values) for name, values in times.items()}
    off = "no blockers", median["off"]
    report(f"blockers: perf bench sched {load}", median["on"], "s", peer=off, ratio_at_most=1.01)
    report(f"blockers: sched {load}, while another thread is held up", median["hooked"], "s", peer=off, ratio_at_most=1.01)
    report(f"blockers: sched {load}, beside offwaketime", median["hooked"], "s", peer=("bpftrace", median["bpftrace"]), ratio_at_most=1)


def bench_nobody_held_up(daemon, report):
    d = daemon(config=config(False))
    start_waiter(d, f"long_sleep={SLEEPERS // 2}", f"condition={SLEEPERS // 2}")
    without = percent_of_machine(d)
    d.restart(config=config(True))
    report(f"blockers: {SLEEPERS:,} idle threads", percent_of_machine(d) - without, "% of the machine", at_most=0.02)
    assert not entry(d)["hooked"]


def bench_stored_bytes(daemon, report):
    """Hundreds of processes that are in each other's way, so that nearly every sample is a new row."""
    sizes = {}
    for blockers in False, True:
        d = daemon(config=config(blockers))
        end = time.monotonic() + 20
        while time.monotonic() < end:
            seconds(d, "messaging")
        d.ctl("snapshot", "-o", d.dir / "snapshot")
        sizes[blockers] = (d.dir / "snapshot").stat().st_size / 1024
        d.stop()
    report("blockers: 20 s of sched messaging, stored", sizes[True], "KB", peer=("waits alone", sizes[False]))
