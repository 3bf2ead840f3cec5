"""What sampling the growth of memory costs a loop that does nothing but fault pages in and free them."""
import os
import statistics
import subprocess

from harness import require, workload
from live.growing import ask, growing

ROUNDS = int(os.environ.get("PROFD_BENCH_ROUNDS", "15"))
# Only this collector runs, so that the figure is its own.
CONFIG = "budget = off\n" + "".join(f"[{name}]\nenabled = no\n" for name in ("cpu", "waits", "locks", "latency", "runtimes"))


def fault_ns(process, runs=5):
    """The best of a few short runs, since the machine only ever slows one."""
    return min(float(ask(process, "faults 128").split()[0]) for _ in range(runs))


def bench_page_fault_loop(daemon, cgroup, report, tmp_path):
    d = daemon(config=CONFIG)
    d.stop()
    burst, steady, theirs = [], [], []
    with growing(d, [workload("grower")]) as process:
        before = fault_ns(process)
        for _ in range(ROUNDS):
            d.start()
            first = fault_ns(process, runs=3)  # A new daemon samples a process's first 512 MB closely.
            ask(process, "faults 3072")
            later = fault_ns(process)
            d.stop()
            after = fault_ns(process)
            burst.append(100 * (2 * first / (before + after) - 1))
            steady.append(100 * (2 * later / (before + after) - 1))
            before = after
    perf = [require("perf"), "record", "-q", "-e", "page-faults", "-c", "64", "-d", "-g", "-o", tmp_path / "perf.data", "--"]
    for _ in range(ROUNDS // 3 + 1):
        times = []
        for wrapper in (), perf:
            with cgroup.spawn([*wrapper, workload("grower")], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
                times.append(fault_ns(process))
        theirs.append(100 * (times[1] / times[0] - 1))
    peer = ("perf record -e page-faults -c 64 -g", statistics.median(theirs))
    report("memory: a page-fault loop", statistics.median(steady), "% longer", peer=peer, at_most=2)
    report("  its standard error", statistics.stdev(steady) / ROUNDS ** 0.5, "%")
    report("  in its first 512 MB", statistics.median(burst), "% longer", peer=peer)
    report("  one fault, with no profiler", before, "ns")
