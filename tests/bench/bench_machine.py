"""What the machine's figures and events cost: the daemon's CPU time, and a loop of signals."""

import os
import statistics
import time
from pathlib import Path

from harness import require

OTHERS = ("cpu", "waits", "blockers", "locks", "memory", "latency", "cgroups")
SECONDS = 20
INTERVALS_IN_ONE = 50  # Intervals of 200 ms stand for the usual 10 s, so that there are enough.
SIGNALS = """
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: None)
began = time.process_time()
for _ in range(200000):
    os.kill(os.getpid(), signal.SIGUSR1)
print((time.process_time() - began) * 5)
"""


def config(enabled):
    return "budget = off\n" + "".join(f"[{name}]\nenabled = no\n" for name in OTHERS) + "".join(
        f"[{name}]\nenabled = {enabled}\n" for name in ("machine", "machine_events"))


def cpu_ns(d):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{d.pid}/task").glob("*/schedstat"))


def bench_machine_and_events(daemon, report):
    percent, microseconds = {}, {}
    for enabled in ("yes", "no"):
        d = daemon("--interval", "200ms", config=config(enabled))
        time.sleep(2)
        before = cpu_ns(d)
        time.sleep(SECONDS)
        percent[enabled] = (cpu_ns(d) - before) / INTERVALS_IN_ONE / (SECONDS * 1e9 * os.cpu_count()) * 100
        microseconds[enabled] = statistics.median(float(d.run([require("python3"), "-c", SIGNALS]).stdout) for _ in range(9))
        d.stop()
    report("machine and events: added to the daemon, at 10 s intervals", percent["yes"] - percent["no"], "% of the machine", at_most=0.01)
    report("machine and events: sending and handling a signal", microseconds["yes"], "us",
           peer=("without them", microseconds["no"]), ratio_at_most=1.05)
