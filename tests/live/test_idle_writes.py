"""Idle intervals wait for the disk, and a kill loses none of them."""

import random
import time

import pytest
from harness import wait_until
from live.names import samples, start_jit
from live.storing import BUSY, CPU_ONLY, kill_and_start, stored_until, window_until


def spooled_until(d):
    return d.json("status")["spooled_until_ns"]


def top_until(d, ns):
    top = d.json("top", "-n", "0", *window_until(ns))
    return top["samples"], top["observed_ns"], sorted(map(str, top["rows"]))


def kill_while_intervals_wait(d, kills):
    rng = random.Random(7)
    for _ in range(kills):
        until = wait_until(lambda: spooled_until(d), timeout=60)
        before = top_until(d, until)
        assert stored_until(d) < until
        kill_and_start(d, rng, 0.2, 1)
        assert stored_until(d) >= until and top_until(d, until) == before
    assert "damaged" not in d.log and "lost" not in d.log
    return before[0]


@pytest.mark.parametrize("kills", [1, pytest.param(12, marks=pytest.mark.wide)])
def test_kill_9_loses_no_interval_that_write_interval_holds_back(daemon, kills):
    d = daemon("--interval", "100ms", config="write_interval = 1h\n" + CPU_ONLY)
    d.spawn(BUSY)
    wait_until(lambda: top_until(d, spooled_until(d))[0] > 10, timeout=30)
    assert kill_while_intervals_wait(d, kills) > 0
    d.stop()
    assert not list(d.dir.glob("*.spool"))


@pytest.mark.wide
def test_idle_intervals_wait_and_outlive_a_kill_until_the_machine_is_busy(daemon):
    d = daemon("--interval", "5s")
    d.spawn("sleep 1000")
    kill_while_intervals_wait(d, 2)
    until = wait_until(lambda: spooled_until(d), timeout=60)
    d.spawn(BUSY)
    wait_until(lambda: stored_until(d) > until, timeout=60)
    assert not spooled_until(d)


@pytest.mark.wide
def test_idle_intervals_are_written_at_once_if_there_can_be_no_spool(daemon):
    d = daemon.prepare("--interval", "5s", config=CPU_ONLY)
    (d.dir / "profd.sock.spool").mkdir()
    d.start()
    ends = set()
    wait_until(lambda: ends.add(stored_until(d)) or len(ends - {0}) == 3, timeout=60)


@pytest.mark.wide
def test_names_that_came_late_to_waiting_intervals_outlive_a_kill(daemon):
    d = daemon("--interval", "500ms", config="write_interval = 1h\n" + CPU_ONLY)
    wait_until(lambda: spooled_until(d), timeout=60)
    jit = start_jit(d, "after", "told at last")
    jit.stdout.readline()
    ended_ns = time.time_ns()
    wait_until(lambda: spooled_until(d) > ended_ns, timeout=60)
    jit.communicate("\n")
    named = wait_until(lambda: samples(d, "--dso", "[[]jit]")["told at last"], timeout=60)
    d.kill()
    d.start()
    assert samples(d, "--dso", "[[]jit]")["told at last"] == named
