"""What the tests of blockers share, on the host and in the guest."""

from dataclasses import dataclass


@dataclass
class Case:
    """One run of tests/workloads/blocked.c, and what its victims wait on."""

    arguments: str
    link: str
    holder: str = "sleeps"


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


def without_cpus(reply):
    """The time that victims waited for anything but a CPU, as any thread does on a busy machine."""
    assigned = sum(chain["wait_ns"] for row in reply["rows"] for chain in row["chains"] if chain["cause"] != "run queue")
    return assigned + sum(row["wait_ns"] for row in reply["unassigned"] if row["cause"] != "run queue")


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
