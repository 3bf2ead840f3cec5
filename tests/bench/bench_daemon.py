"""What the daemon costs with every default on, beside perf and bpftrace on the same load.

CPU is measured from outside: the daemon and its helpers run in a cgroup of their own, and the
kernel's own statistics give the time in BPF programs. Neither holds the timer interrupt itself,
which every sampler pays. A peer's time in the kernel can be seen only if it uses BPF.
"""
import contextlib
import glob
import os
import re
import statistics
import time

import pytest
from harness import TOP, require, run

SECONDS = int(os.environ.get("BENCH_SECONDS", 300))
PEER_SECONDS = min(SECONDS, 30)
MB = 1 << 20


@pytest.fixture(autouse=True)
def bpf_statistics():
    path = "/proc/sys/kernel/bpf_stats_enabled"
    before = open(path).read()
    run(f"echo 1 >{path}")
    yield
    run(f"echo {before.strip()} >{path}")


def compile_loop(cgroup):
    for _ in range(os.cpu_count()):
        cgroup.spawn(f"cd {TOP}; while :; do for f in lib/*.c; do "
                     f"{require('gcc')} -O2 -D_GNU_SOURCE -I. -c $f -o /dev/null; done; done")


def bpf_ns(cgroup):
    """Less iterators: they run in a thread of their owner's, so the cgroup has their time already."""
    programs, iterators = {}, set()
    for pid in open(f"{cgroup.path}/cgroup.procs").read().split():
        for path in glob.glob(f"/proc/{pid}/fdinfo/*"):
            with contextlib.suppress(OSError):
                text = open(path).read()
                if found := re.search(r"prog_id:\s+(\d+)\nrun_time_ns:\s+(\d+)", text):
                    programs[found[1]] = int(found[2])
                elif re.search(r"link_type:\s+iter\n", text):
                    iterators.add(re.search(r"prog_id:\s+(\d+)", text)[1])
    return sum(ns for program, ns in programs.items() if program not in iterators)


def resident_bytes(cgroup):
    total = 0
    for pid in open(f"{cgroup.path}/cgroup.procs").read().split():
        with contextlib.suppress(OSError, TypeError):
            total += int(re.search(r"VmRSS:\s+(\d+)", open(f"/proc/{pid}/status").read())[1]) * 1024
    return total


def watch(cgroup, seconds):
    """Its percentage of the machine, and the most that it had resident in any second."""
    began, spent, peak = time.monotonic(), cgroup.cpu_ns() + bpf_ns(cgroup), 0
    while time.monotonic() - began < seconds:
        time.sleep(1)
        peak = max(peak, resident_bytes(cgroup))
    return (cgroup.cpu_ns() + bpf_ns(cgroup) - spent) / 1e7 / (time.monotonic() - began) / os.cpu_count(), peak


def start(daemon, cgroup, config=""):
    """The load's cgroup is observed; the daemon's is beside it."""
    own = cgroup.child("profd")
    enter = ["sh", "-c", f'echo $$ >{own.path}/cgroup.procs && exec "$@"', "-"]
    return daemon(cgroup=cgroup.child("load"), wrapper=enter, config=config), own


def median_ms(action, times=9, pause=0.0):
    taken = []
    for _ in range(times):
        time.sleep(pause)
        began = time.monotonic()
        action()
        taken.append((time.monotonic() - began) * 1000)
    return statistics.median(taken)


def peers(cgroup, load, data):
    name = load.name.lstrip("/")
    commands = {
        "perf record -F 99 -g": [require("perf"), "record", "-q", "-N", "-e", "cpu-clock", "-F", "99", "-g", "-a", "-G", name,
                                 "-o", data],
        "bpftrace": [require("bpftrace"), "-o", "/dev/null", "-e",
                     f"profile:hz:99 /cgroup == {os.stat(load.path).st_ino}/ {{ @[kstack, ustack, comm] = count(); }}"],
    }
    for index, (label, command) in enumerate(commands.items()):
        own = cgroup.child(f"peer{index}")
        process = own.spawn(command)
        time.sleep(4)
        figures = watch(own, SECONDS if index == 0 else PEER_SECONDS)
        process.send_signal(2)
        process.wait(120)
        yield label, *figures


def bench_compile_loop(daemon, cgroup, report, tmp_path):
    d, own = start(daemon, cgroup)
    compile_loop(d.cgroup)
    time.sleep(15)  # The compiler's tables are made once.
    percent, resident = watch(own, SECONDS)
    status = d.json("status")
    d.cgroup.kill()
    top_ms = median_ms(lambda: d.ctl("top"), pause=0.3)
    d.stop()

    compile_loop(d.cgroup)
    for label, peer_percent, peer_resident in peers(cgroup, d.cgroup, tmp_path / "perf.data"):
        report("CPU on a compile loop, in BPF and out", percent, "%", peer=(label, peer_percent), at_most=0.3,
               ratio_at_most=2 if label == "bpftrace" else None)
        report("most memory after the start, maps included", (resident + status["map_bytes"]) / MB, "MB",
               peer=(label + ", without maps", peer_resident / MB), at_most=40)
    d.cgroup.kill()
    report("CPU as status reports it", status["cpu_percent"], "%", peer=("measured from outside", percent))
    perf_ms = median_ms(lambda: run(["perf", "report", "-i", tmp_path / "perf.data", "--stdio", "--no-children", "-g", "none"]), 3)
    report(f"top over {SECONDS} s of it", top_ms, "ms", peer=("perf report", perf_ms), at_most=50)


def bench_cpu_under_sched_messaging(daemon, cgroup, report):
    """The benchmark's own time varies by more than this, so bench_locks.py cannot resolve it."""
    d, own = start(daemon, cgroup, "budget = off\n")
    d.spawn(f"while :; do {require('perf')} bench sched messaging -l 200 >/dev/null; done")
    time.sleep(10)
    report("CPU under perf bench sched messaging, ungoverned", watch(own, PEER_SECONDS)[0], "%", at_most=3)


def bench_idle(daemon, cgroup, report):
    d, own = start(daemon, cgroup)
    time.sleep(5)
    report("CPU when idle", watch(own, min(SECONDS, 60))[0], "%", at_most=0.04)

    def restart():
        d.stop()
        began = time.monotonic()
        d.start()
        return time.monotonic() - began

    report("start to the first status", statistics.median(restart() for _ in range(5)), "s", at_most=1)


def bench_small_preset(daemon, cgroup, report):
    d, own = start(daemon, cgroup, "preset = small\n")
    compile_loop(d.cgroup)
    time.sleep(15)
    resident = watch(own, min(SECONDS, 70))[1]
    report("most memory after the start with preset = small, maps included", (resident + d.json("status")["map_bytes"]) / MB, "MB", at_most=20)

    def peak_bytes():
        return int(re.search(r"VmHWM:\s+(\d+)", open(f"/proc/{d.pid}/status").read())[1]) * 1024

    report("the daemon's peak with its start, without maps", peak_bytes() / MB, "MB", at_most=20)
    run(f"echo 5 >/proc/{d.pid}/clear_refs")  # The peak starts again from what is resident now.
    before = peak_bytes()
    for query in (["top", "--children"], ["dump", "--format", "html"], ["timeline"], ["ps"], ["explain"]):
        d.ctl(*query, "--since", "1h")
    report("what the largest of five queries adds to that", (peak_bytes() - before) / MB, "MB", at_most=16)
