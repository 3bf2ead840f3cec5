"""Drives tests/guest/modules/contend."""

import shlex
from dataclasses import dataclass

# Under a hypervisor without paravirtual spinlocks the kernel never queues, and so traces no wait.
QUEUED_SPINLOCKS = "clearcpuid=hypervisor"


@dataclass
class Planted:
    """Each wait took at least as long as the lock was kept, and at most as long as the call."""

    pid: int
    kept_ns: int
    longest_kept_ns: int
    call_ns: int
    longest_call_ns: int


def load(guest):
    if guest.sh("test -e /proc/contend", check=False).returncode:
        guest.sh(["insmod", guest.build_module("tests/guest/modules/contend")])


def contend(guest, *plans, stdin="/dev/null"):
    """Runs each (kind, rounds, microseconds) in a process of its own called "waiter".

    They take turns on the two CPUs. Each CPU has a budget for describing waits, and under emulation 40 waits can use it up.
    """
    script = ""
    for number, plan in enumerate(plans):
        inner = f"printf waiter >/proc/$$/comm; echo {' '.join(map(str, plan))} >/proc/contend; " \
                "read -r times </proc/contend; echo $$ $times"
        script += f"taskset -c {number % 2} dash -ec {shlex.quote(inner)} <{stdin}\n"
    return [Planted(*map(int, line.split())) for line in guest.sh(script).stdout.splitlines()]
