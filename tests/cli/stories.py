"""Histories of a planted machine, for the tests of incidents.

A story is a function from the second at which an interval starts to what happened in it: a list of
Process, and of dictionaries with any other rows of tests/unit/support/planted.h.
"""

import json
import random
from dataclasses import dataclass, field

from cli.windows import SECOND, T0
from harness import run, tool

MB = 1 << 20


@dataclass
class Process:
    name: str
    pid: int
    cpu: dict = field(default_factory=dict)    # Cores, by stack.
    waits: list = field(default_factory=list)  # From waiting().
    rss: int = 20 * MB
    born: float = -86400
    parent: str = "systemd"
    per_second: dict = field(default_factory=dict)  # Fields of its account, such as forks.
    account: dict = field(default_factory=dict)
    cgroup: str = ""  # A service's name, or a path.

    @property
    def labels(self):
        name = self.cgroup or self.name.split()[-1]
        cgroup = name if name.startswith("/") else f"/system.slice/{name}.service"
        return {"pid": self.pid, "comm": self.name.split()[0], "command": self.name, "parent": self.parent,
                "cgroup": cgroup, "unit": cgroup.rpartition("/")[2]}


def waiting(threads, cause, stack="main;handle", blocker=None, **labels):
    return threads, {"cause": cause, "stack": stack, **labels}, blocker


def behind(process, stack, chain, state="running", **labels):
    """A process as the blocker of a wait."""
    who = process.labels
    return {"blocker_kind": "thread", "blocker": who["comm"], "blocker_pid": who["pid"], "blocker_state": state,
            "blocker_cgroup": who["cgroup"], "chain": chain, "stack": stack, **labels}


def _samples(noise, mean):
    """A count that scatters as sampling makes it."""
    return max(round(noise.gauss(mean, mean ** 0.5)), 0)


def _add_process(rows, process, second, step, noise):
    who = process.labels
    for stack, cores in process.cpu.items():
        if count := _samples(noise, cores * step * 99):
            rows["cpu"].append({**who, "stack": stack, "count": count})
    for threads, labels, blocker in process.waits:
        count = max(_samples(noise, threads * step * 9) + round(threads * step * 9), 0) // 2
        wait = {**who, **labels, "count": count, "ns": count * SECOND // 9}
        rows["waits"] += [wait] * bool(count)
        rows["blockers"] += [{**wait, **blocker}] if blocker and count else []
    rows["processes"].append({
        **who, "at": process.born - second, "anon_bytes": int(process.rss),
        "cpu_ns": int(sum(process.cpu.values()) * step * SECOND * noise.uniform(0.95, 1.05)),
        **{name: int(rate * step) for name, rate in process.per_second.items()}, **process.account})


def intervals(story, since, until, step=10, seed=1):
    noise = random.Random(seed)
    for second in range(since, until, step):
        rows = {"start": T0 + second, "duration": step, "cpu": [], "waits": [], "blockers": [], "processes": [],
                "machine": {"tcp_retransmits": 0}}
        for part in story(second):
            if isinstance(part, Process):
                _add_process(rows, part, second, step, noise)
                continue
            for table, more in part.items():
                rows[table] = rows.get(table, []) + more if isinstance(more, list) else more
        yield rows


def short_intervals_asked_for(directory, planted, config=""):
    """Have one run of the daemon see these intervals. Returns the lengths of the short ones that it wanted."""
    directory.mkdir(exist_ok=True)
    (directory / "profd.conf").write_text(f"state_dir = {directory}/state\n{config}")
    said = run([tool("plant_incidents"), str(directory / "profd.conf")], input=json.dumps(list(planted))).stdout
    return [float(line) for line in said.split()]


def record(directory, planted, config=""):
    """The same, but returns its state directory."""
    short_intervals_asked_for(directory, planted, config)
    return directory / "state"
