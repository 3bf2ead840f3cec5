"""What the tests of probes share."""

import itertools
import subprocess

import pytest

from harness import workload

MS = 1_000_000
NUMBERS = itertools.count()

# The governor would rightly step in, and the other signals only slow the start.
PROBES_ONLY = """budget = 0
[cpu]
enabled = no
[waits]
enabled = no
[locks]
enabled = no
[latency]
"""
NO_DEFAULTS = PROBES_ONLY + "defaults = no\n"


@pytest.fixture(scope="module")
def shared(module_daemon):
    return module_daemon(config=NO_DEFAULTS)


@pytest.fixture
def d(shared):
    """The module's one daemon, with no probes."""
    yield shared
    shared.cgroup.kill()
    shared.ctl("probe", "remove", "*", check=False)


def function(name):
    return f"func:{workload('calls')}:{name}"


def probes(d, pattern=""):
    """The probes that were asked for, by name."""
    listed = d.json("probe", "list", *([pattern] if pattern else []))["probes"]
    return {probe["name"]: probe for probe in listed if probe["state"] != "available"}


def calls(d, *arguments, **options):
    return d.run([workload("calls"), *map(str, arguments)], **options)


def start_blocked(d, mode="block", program=None):
    """Start the workload, and return once it is about to read its standard input."""
    process = d.spawn([program or workload("calls"), mode], stdin=subprocess.PIPE,
                      stdout=subprocess.PIPE)
    assert process.stdout.readline().strip() in ("blocking", b"blocking")
    return process


def release(process):
    process.stdin.close()
    process.wait(timeout=10)


def unskipped(d, attempt):
    """The result of attempt(name) from a run in which the kernel skipped no tracepoint program.

    It skips them while any process is preempted inside a system call on a BPF map. Each run gets a
    new name for its probe, and the test fails if none is free of skips.
    """
    def skips():
        return d.json("status")["lost"].get("skipped_by_kernel", 0)

    for _ in range(5):
        before, name = skips(), f"probe{next(NUMBERS)}"
        result = attempt(name)
        d.ctl("probe", "remove", "*")
        if skips() == before:
            return result
    raise AssertionError("the kernel skipped a program in each of five runs")
