"""What the tests of waits share, on the host and in the guest."""

import subprocess

from harness import workload

# What a thread of tests/workloads/waiter.c waits for, and a futex's type.
PLANTED = {
    "sleep": ("sleep", ""),
    "pipe": ("pipe", ""),
    "socket": ("socket", ""),
    "reply": ("poll", "reply"),
    "upstream": ("poll", "reply"),
    "mutex": ("futex", "mutex"),
    "rwlock": ("futex", "rwlock"),
    "semaphore": ("futex", "semaphore"),
    "flock": ("file lock", ""),
    "fault": ("page fault", ""),
    "kernel_lock": ("kernel lock", ""),
    "disk": ("disk", ""),
    "cpu": ("run queue", ""),
}
IDLE = {"condition": ("futex", "condition"), "epoll": ("poll", ""), "waiter": ("signal", "")}
# These show while the program is new, and are then taken for its threads' resting places.
IDLE_WITH_AGE = {"sleep", "pipe", "semaphore"}
EVERY_KIND = [*PLANTED, "cpu", "condition", "epoll"]


def start_waiter(d, *kinds, **options):
    process = d.spawn([workload("waiter"), *kinds], stdout=subprocess.PIPE, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def by_thread(reply):
    """From `waits --by thread`: each thread's stacks, the longest first."""
    threads = {}
    for stack in sorted((s for row in reply["rows"] for s in row["stacks"]),
                        key=lambda s: -s["wait_ns"]):
        threads.setdefault(stack["thread"], []).append(stack)
    return threads


def blocked(stacks):
    """Without the run queue, where any thread may be on a busy machine."""
    return [stack for stack in stacks if stack["state"] != "runnable"]


def main_wait(threads, kind):
    stacks = threads.get(kind, [])
    return next(iter(stacks if kind == "cpu" else blocked(stacks)), None)
