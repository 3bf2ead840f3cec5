"""What the tests of blockers share, on the host and in the guest."""

import time
from dataclasses import dataclass

from harness import wait_until


@dataclass
class Case:
    """One run of tests/workloads/blocked.c, and what its victims wait on."""

    arguments: str
    link: str
    holder: str = "sleeps"

    @property
    def function(self):
        """The holder's innermost one, which a stack has only if the C library can be unwound."""
        return "compute" if self.holder == "computes" else "doze"


# FILE stands for a file of the case's own.
CASES = {
    "mutex": Case("mutex", "mutex", "computes"),
    "mutex whose holder sleeps": Case("mutex", "mutex"),
    "mutex never released": Case("mutex", "mutex", "hangs"),
    "rwlock held to write": Case("rwlock write", "rwlock"),
    "rwlock never released": Case("rwlock write", "rwlock", "hangs"),
    "rwlock held to read": Case("rwlock read", "rwlock"),
    "lock on a condition variable": Case("gate 1", "condition"),
    "queue of waiters": Case("gate 6", "condition"),
    "flock": Case("flock FILE", "file lock"),
    "flock never released": Case("flock FILE", "file lock", "hangs"),
    "fcntl": Case("fcntl FILE", "file lock"),
    "fcntl never released": Case("fcntl FILE", "file lock", "hangs"),
    "full pipe": Case("pipe", "pipe"),
    "pipe never read": Case("pipe", "pipe", "hangs"),
    "three services": Case("chain 127.0.0.1:0", "socket;middle;TCP"),
    "three services that hang": Case("chain 127.0.0.1:0", "socket;middle;TCP", "hangs"),
}
KERNEL_CASES = {
    "kernel mutex": Case("kernel_mutex", "kernel lock"),
    "mmap_lock": Case("mmap_lock", "kernel lock"),
}


def unassigned_without_cpus(reply):
    return sum(row["wait_ns"] for row in reply["unassigned"] if row["cause"] != "run queue")


def without_cpus(reply):
    """The time that victims waited for anything but a CPU, as any thread does on a busy machine."""
    assigned = sum(chain["wait_ns"] for row in reply["rows"] for chain in row["chains"] if chain["cause"] != "run queue")
    return assigned + unassigned_without_cpus(reply)


def has_enough(reply):
    """Whether there are samples enough to judge by, and the window does not end late in a wait that has no blocker yet."""
    return without_cpus(reply) > 1.5e9 and unassigned_without_cpus(reply) < 0.1 * without_cpus(reply)


def watch_cases(now, ask, functions, seconds, enough=has_enough, timeout=60):
    """Returns a window of at least `seconds` for each case, and under None one that spans them all.

    `functions` has one for each case that its blockers' stacks must show before the windows begin, as they do once the
    programs and the unwind tables are loaded. `ask(name, window)` gives a case's blockers.
    """
    def wait_for_all(since, is_done):
        windows = {}

        def poll():
            window = windows[None] = "--since", since, "--until", now()
            replies = {name: ask(name, window) for name in functions if name not in windows}
            windows.update({name: window for name, reply in replies.items() if is_done(name, reply)})
            lacking[:] = [(name, reply) for name, reply in replies.items() if name not in windows]
            return not lacking

        lacking = []
        try:
            wait_until(poll, timeout=timeout, interval=0.2, what="each case's blockers")
        finally:
            for name, reply in lacking:
                print(name, reply)
        return windows

    def shows_function(name, reply):
        stacks = [[stack["frames"] for stack in row["stacks"]] for row in reply["rows"] if "circle" not in row]
        circles = [row["circle"] for row in reply["rows"] if "circle" in row]
        return (any(is_whole(frames, functions[name]) for row in stacks for frames in row) or
                any(all(is_whole(member["frames"], functions[name]) for member in circle) for circle in circles))

    start = now()
    time.sleep(0.5)
    wait_for_all(start, shows_function)
    start = now()
    time.sleep(seconds)
    return wait_for_all(start, lambda name, reply: enough(reply))


def is_whole(frames, function):
    return "[truncated]" not in frames and any(function in frame for frame in frames)


def share_in(row, function):
    return sum(stack["percent"] for stack in row["stacks"] if any(function in frame for frame in stack["frames"]))


def assert_leads(reply, link, thread="holder", function="planted", queue=False):
    """Returns the first blocker, which must be the planted one, in the planted function.

    With `queue`, other waiters may be named between the victim and it.
    """
    assert reply["rows"], reply
    row = reply["rows"][0]
    assert (row["kind"], row["thread"]) == ("thread", thread), reply
    assert row["chains"][0]["chain"] == link or queue and row["chains"][0]["chain"].endswith(link), reply
    assert row["wait_ns"] >= 0.8 * without_cpus(reply), reply
    assert share_in(row, function) >= 80, reply
    return row


def assert_holds_kernel_lock(reply):
    """A thread's user stack cannot be read from outside while it has its own mmap_lock, only while it runs."""
    row = assert_leads(reply, "kernel lock", function="do_syscall_64")
    whole = [stack for stack in row["stacks"] if "[truncated]" not in stack["frames"]]
    assert whole and all("planted" in stack["frames"] for stack in whole), reply
