"""What the accounts of processes cost a fork loop, and what they cost with memory and the machine beside atop."""
import os
import statistics
import time

from bench.bench_daemon import bpf_statistics, compile_loop, start, watch  # noqa: F401
from harness import require, workload

SECONDS = int(os.environ.get("PROFD_BENCH_SECONDS", "30"))
ROUNDS = int(os.environ.get("PROFD_BENCH_ROUNDS", "15"))
FORKS = int(os.environ.get("PROFD_BENCH_FORKS", "2000"))
LIKE_ATOP = ("processes", "memory", "machine", "machine_events")
OTHERS = ("cpu", "waits", "locks", "latency", "runtimes")


def without(sections):
    return "budget = off\n" + "".join(f"[{name}]\nenabled = no\n" for name in sections)


def bench_beside_atop(daemon, cgroup, report, tmp_path):
    """atop runs without process accounting, which would be for the whole machine, so it misses short processes."""
    d, own = start(daemon, cgroup, without(()))
    compile_loop(d.cgroup)
    time.sleep(SECONDS / 4)  # The compiler's tables are made once.
    percent = watch(own, SECONDS)[0]
    d.restart(config=without(LIKE_ATOP))
    time.sleep(SECONDS / 6)
    added = percent - watch(own, SECONDS)[0]
    d.stop()
    peer = cgroup.child("atop")
    atop = peer.spawn([require("atop"), "-w", tmp_path / "atop.raw", "10"], env={"ATOPACCT": ""})
    time.sleep(2)
    theirs = watch(peer, SECONDS)[0]
    assert atop.poll() is None
    report("CPU that processes, memory and the machine add to a compile loop", added, "%", at_most=0.05)
    report("  the same, at an interval of 10 s", added, "%", peer=("atop", theirs), ratio_at_most=1)


def fork_us(d, runs=5):
    """The best of a few short runs, since the machine only ever slows one."""
    taken = []
    for _ in range(runs):
        began = time.monotonic()
        d.run(["taskset", "-c", "0", workload("family"), "storm", str(FORKS)])
        taken.append((time.monotonic() - began) * 1e6 / FORKS)
    return min(taken)


def bench_fork_loop(daemon, report):
    with open("/proc/sys/kernel/bpf_stats_enabled", "w") as statistics_switch:  # Timing a program slows it.
        statistics_switch.write("0")
    d = daemon(config=without(OTHERS))
    d.stop()
    before, slower = fork_us(d), []
    for _ in range(ROUNDS):
        d.start()
        during = fork_us(d)
        d.stop()
        after = fork_us(d)
        slower.append(100 * (2 * during / (before + after) - 1))
        before = after
    report("processes, memory and the machine: a fork loop", statistics.median(slower), "% longer", at_most=2)
    report("  its standard error", statistics.stdev(slower) / ROUNDS ** 0.5, "%")
    report("  one fork, exit and wait, with no profiler", before, "us")


def bench_fork_storm(daemon, cgroup, report):
    d, own = start(daemon, cgroup, "budget = off\n")
    for _ in range(os.cpu_count()):
        d.spawn([workload("family"), "storm", str(10**9)])
    percent, resident = watch(own, SECONDS)
    reply, status = d.json("ps"), d.json("status")
    report("a fork storm: its rate", reply["all"]["forks"] / reply["observed_ns"] * 1e9, "forks/s")
    report("  records of it that were lost", reply["lost"], "records", at_most=0)
    report("  profd's CPU, ungoverned", percent, "%")
    report("  profd's peak memory, maps included", (resident + status["map_bytes"]) / (1 << 20), "MB", at_most=64)
