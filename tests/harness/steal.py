"""A plugin that judges a test again if a hypervisor took the CPUs from under it.

Stolen time lengthens every call and is sampled like CPU time, so a planted duration is then no
longer the truth. Only a test marked `timing` is run again, and only after a failed assertion or
wait: a crash, a sanitizer's report and a kernel warning always fail. The last attempt stands,
whatever is stolen.
"""

import os
import time
from pathlib import Path

import pytest

from .base import KILLED_AFTER, WAITED

ATTEMPTS = 3
DISTURBING_SHARE = 0.04  # Of one CPU.
CALM_PATIENCE_S = 120
CLOCKS = pytest.StashKey["Stopwatch"]()
FAILED = pytest.StashKey[int]()
AGAIN = pytest.StashKey[list]()


def stolen_ns():
    """From all CPUs together, since boot."""
    ticks = int(Path("/proc/stat").read_text().split(maxsplit=9)[8])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


class Stopwatch:
    def __init__(self):
        self._began, self._stolen = time.monotonic_ns(), stolen_ns()

    def stolen_ns(self):
        return stolen_ns() - self._stolen

    def share(self):
        return self.stolen_ns() / (time.monotonic_ns() - self._began)


def wait_for_calm():
    """Nothing can be stolen from an idle CPU, so this spins."""
    deadline = time.monotonic() + CALM_PATIENCE_S
    while time.monotonic() < deadline:
        watch, end = Stopwatch(), time.monotonic() + 1
        while time.monotonic() < end:
            pass
        if watch.share() < DISTURBING_SHARE:
            return


def pytest_configure(config):
    config.stash[AGAIN] = []


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    item.stash[CLOCKS] = Stopwatch()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if not report.failed or call.when == "teardown" or not call.excinfo or not item.get_closest_marker("timing"):
        return
    if not call.excinfo.errisinstance(AssertionError) and not str(call.excinfo.value).startswith((WAITED, KILLED_AFTER)):
        return
    item.stash[FAILED] = item.stash.get(FAILED, 0) + 1
    share = item.stash[CLOCKS].share()
    if share >= DISTURBING_SHARE and item.stash[FAILED] < ATTEMPTS:
        report.outcome = "disturbed"
        report.disturbance = f"{share:.0%} of a CPU was stolen; {call.excinfo.exconly().splitlines()[0]}"
        item.config.stash[AGAIN].append(item)


def pytest_report_teststatus(report):
    return ("disturbed", "D", "DISTURBED") if report.outcome == "disturbed" else None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtestloop(session):
    if (yield).excinfo:
        return
    again = session.config.stash[AGAIN]
    while again:
        item = again.pop(0)
        wait_for_calm()
        item._initrequest()  # So that it gets new fixtures.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("disturbed", []):
        terminalreporter.line(f"DISTURBED {report.nodeid}, and run again: {report.disturbance}")
