"""What the daemon costs a machine on which nothing happens, apart from CPU time (bench_daemon.py).

Disk writes are the kernel's count of the bytes that the daemon dirtied in files, from one write of the store to a
later one. The socket and the spool are on a tmpfs, as they are in /run.
"""
import os
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until

SECONDS = int(os.environ.get("BENCH_SECONDS", 300))
MB = 1 << 20
DAY = 86400


def written_bytes(d):
    return int(re.search(r"^write_bytes: (\d+)", Path(f"/proc/{d.pid}/io").read_text(), re.M)[1])


def next_write(d):
    """Waits until the store is written and tidied. Gives the time, and the bytes so far."""
    before = d.json("status")["store"]["until_ns"]
    wait_until(lambda: d.json("status")["store"]["until_ns"] != before, timeout=3700, interval=5)
    time.sleep(2)
    return time.monotonic(), written_bytes(d)


@pytest.mark.timeout(4000)
def bench_disk_writes_when_idle(daemon, cgroup, report):
    """The four daemons run side by side, since each needs up to an hour."""
    cases = [(preset, sleepers, target) for preset, target in (("default", 30), ("small", 5)) for sleepers in (0, 40)]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as run, ThreadPoolExecutor(len(cases)) as pool:
        def per_day(d):
            (began, first), (ended, last) = next_write(d), next_write(d)
            return (last - first) / MB * DAY / (ended - began)

        measured = []
        for index, (preset, sleepers, _) in enumerate(cases):
            d = daemon.prepare(cgroup=cgroup.child(f"idle{index}"), config=f"preset = {preset}\n")
            d.socket = Path(run, f"{index}.sock")
            for _ in range(sleepers):
                d.spawn(["sleep", "infinity"])
            measured.append(pool.submit(per_day, d.start()))
        for (preset, sleepers, target), figure in zip(cases, measured):
            report(f"disk writes in a day, with preset = {preset} and {sleepers} sleeping processes", figure.result(), "MB",
                   at_most=target)


def timer_interrupts(seconds):
    """In a second, on all CPUs."""
    def count():
        lines = re.findall(r"^ *LOC:.*|^.* arch_timer$", Path("/proc/interrupts").read_text(), re.M)
        return sum(int(number) for line in lines for number in line.split()[1:1 + os.cpu_count()])

    began, first = time.monotonic(), count()
    time.sleep(seconds)
    return (count() - first) / (time.monotonic() - began)


def bench_timer_interrupts_when_idle(daemon, report):
    seconds = min(SECONDS, 30)
    without = timer_interrupts(seconds)
    daemon()
    time.sleep(10)
    report("extra timer interrupts in a second, for two idle CPUs", (timer_interrupts(seconds) - without) * 2 / os.cpu_count(), "",
           at_most=50)
