"""What the tests of every language runtime share."""
import json
from collections import Counter
from contextlib import contextmanager

import pytest
from harness import TOP, wait_until

PROGRAMS = TOP / "tests/workloads/runtimes"
CONFIG = "budget = 0\n[cpu]\nfrequency = 499\n[latency]\ndefaults = no\n"
UNNAMED = "[unnamed function]"


def versions(debian, *others):
    """Parameters for a fixture: Debian's version, and for `make test-all` the others."""
    return [debian, *(pytest.param(version, marks=pytest.mark.wide) for version in others)]


def stacks(d, pid, *flags):
    """A Counter of one process's stacks, each a tuple of names, outermost first."""
    found = Counter()
    for line in d.ctl("dump", "--pid", pid, *flags).stdout.splitlines():
        frames, weight = line.rsplit(" ", 1)
        found[tuple(frames.split(";")[1:])] += int(weight)
    return found


def holding(found, *names):
    """The stacks that have these frames in this order, with any others between."""
    def holds(stack):
        rest = iter(stack)
        return all(name in rest for name in names)
    return Counter({stack: weight for stack, weight in found.items() if holds(stack)})


def whole(found):
    return Counter({stack: weight for stack, weight in found.items()
                    if stack and stack[0] != "[truncated]" and UNNAMED not in stack})


def share(part, found):
    return part.total() / found.total()


def now(d):
    """A time for --since that leaves out all that has been sampled so far."""
    return json.loads(d.ctl("top", "--json", "--limit", "1").stdout)["until"]


@contextmanager
def running(d, argv, **options):
    process = d.spawn(argv, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def steady_stacks(d, argv, *markers, samples=150, flags=(), **options):
    """The stacks of an endless program, from the time that these frames first show in a whole one."""
    with running(d, argv, **options) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), *markers), timeout=30)
        since = now(d)
        wait_until(lambda: stacks(d, process.pid, "--since", since).total() >= samples, timeout=30)
        return stacks(d, process.pid, "--since", since, *flags)


def show(found):
    """The commonest stacks, for the message of a failed assertion."""
    return "\n".join(f"{weight} {';'.join(stack)}" for stack, weight in found.most_common(4))


def marked_line(path, mark):
    """The number of the line that ends with a comment "line: MARK"."""
    number, = (number for number, text in enumerate(path.read_text().splitlines(), 1) if text.endswith(f" line: {mark}"))
    return number


def source_lines(d, pid, function):
    """A Counter of one function's own samples, by "file:line"."""
    rows = d.json("top", "--sort", "srcline", "--pid", pid, "--limit", "1000")["rows"]
    return Counter({row["srcline"]: row["samples"] for row in rows if row["function"] == function})
