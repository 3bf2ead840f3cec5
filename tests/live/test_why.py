"""`why`, `--during` and calls in flight, on functions whose time goes to known places."""

import re

import pytest

from harness import wait_until, workload

MS = 10**6


@pytest.fixture(scope="module")
def d(module_daemon):
    # At 99 Hz, samples can keep step with calls that come every 10 ms, and miss them all.
    daemon = module_daemon("--frequency", "499", config="budget = 0\n[waits]\nfrequency = 100\n[runtimes]\nenabled = no\n")
    for function in ("handle_request", "fetch_row", "descend"):
        daemon.ctl("probe", "add", f"func:{workload('explained')}:{function}")
    # Stacks are whole only once the unwind tables are in.
    wait_until(lambda: daemon.run([workload("explained"), "nested", "3"]) and
               ";main;handle_request;fetch_row;" in daemon.ctl("dump", "--signal", "waits").stdout, timeout=60)
    return daemon


class Run:
    """One run of the workload, with its own timings, and queries about it alone."""

    def __init__(self, d, mode, count):
        process = d.spawn([workload("explained"), mode, str(count)], stdout=-1)
        self.calls = [tuple(map(int, line.split())) for line in process.communicate()[0].splitlines()]
        self.json = lambda *words: d.json(*words, "--pid", str(process.pid))
        self.text = lambda *words: d.ctl(*words, "--pid", str(process.pid)).stdout


def share(reply, signal, function):
    return sum(s["percent"] for s in reply["stacks"] if s["signal"] == signal and function in s["frames"])


def unqueued_percent(reply, ns):
    """A share of the time that was not spent waiting for a CPU, which a busy machine adds."""
    return 100 * ns / (reply["sum_ns"] - reply["run_queue_ns"])


@pytest.mark.sanitize
@pytest.mark.timing
def test_30_ms_of_computing_and_70_of_sleep_are_explained_with_both_stacks(d):
    run = Run(d, "mixed", 20)
    reply = run.json("why", "handle_request")
    assert reply["count"] == 20 and not reply["too_few_samples"]
    assert reply["on_cpu_ns"] + reply["run_queue_ns"] + reply["blocked_ns"] == reply["sum_ns"]
    assert reply["on_cpu_ns"] == pytest.approx(sum(cpu for _, cpu in run.calls), rel=0.1)
    assert unqueued_percent(reply, reply["on_cpu_ns"]) == pytest.approx(30, abs=5)
    assert unqueued_percent(reply, reply["blocked_ns"]) == pytest.approx(70, abs=5)
    assert share(reply, "cpu", "compute") == pytest.approx(100 * reply["on_cpu_ns"] / reply["sum_ns"], rel=0.15)
    assert share(reply, "waits", "take_a_nap") >= 0.85 * 100 * reply["blocked_ns"] / reply["sum_ns"]
    assert share(reply, "waits", "rest_between_calls") == 0

    text = run.text("why", "handle_request")
    print(text)
    assert "handle_request > compute" in text and "handle_request > take_a_nap" in text
    assert "asleep on a timer" in text and len(text.splitlines()) <= 40

    inside = run.text("dump", "--signal", "waits", "--during", "handle_request")
    assert "take_a_nap" in inside and "rest_between_calls" not in inside
    assert "rest_between_calls" in run.text("dump", "--signal", "waits")
    assert run.json("top", "--during", "handle_request")["rows"][0]["symbol"] == "compute"


@pytest.mark.timing
def test_slower_than_finds_the_other_cause_of_rare_slow_calls(d):
    run = Run(d, "tail", 50)
    assert share(run.json("why", "handle_request"), "cpu", "compute") > 3
    tail = run.json("why", "handle_request", "--slower-than", "150ms")
    assert 5 <= tail["count"] <= sum(ns > 145 * MS for ns, _ in run.calls)
    blocked = [cause for cause in tail["causes"] if cause["part"] == "blocked"]
    assert blocked[0]["cause"] == "pipe" and share(tail, "waits", "await_reply") > 70
    assert share(tail, "cpu", "compute") < 2


@pytest.mark.timing
def test_nested_calls_have_their_shares(d):
    run = Run(d, "nested", 20)
    reply, inner = run.json("why", "handle_request"), run.json("latency", "fetch_row")
    [nested] = reply["nested"]
    assert (nested["name"], nested["count"], nested["sum_ns"]) == ("fetch_row", 20, inner["sum_ns"])
    assert unqueued_percent(reply, inner["sum_ns"] - inner["run_queue_ns"]) == pytest.approx(75, abs=5)
    assert re.search(r"\d% .* 20  fetch_row", run.text("why", "handle_request"))


@pytest.mark.timing
def test_recursion_is_not_counted_twice(d):
    run = Run(d, "recursive", 10)
    reply = run.json("why", "descend")
    assert (reply["count"], reply["recursive_calls"], run.json("latency", "descend")["count"]) == (10, 20, 30)
    assert 300 * MS < reply["sum_ns"] <= sum(ns for ns, _ in run.calls)
    assert sum(stack["percent"] for stack in reply["stacks"]) <= 100.01


@pytest.mark.timing
def test_short_calls_have_too_few_samples(d):
    run = Run(d, "quick", 3)
    assert run.json("why", "handle_request")["too_few_samples"]
    assert "Too few samples" in run.text("why", "handle_request")


@pytest.mark.timing
def test_a_hanging_call_shows_while_it_lasts_and_its_idle_wait_is_not_hidden(d):
    process = d.spawn([workload("explained"), "hang", "1"])
    only = ("--pid", str(process.pid))
    reply = wait_until(lambda: (r := d.json("why", "handle_request", *only))["total_ns"] > 1200 * MS and r, timeout=30)
    [call] = reply["in_flight_calls"]
    assert reply["count"] == 0 and call["pid"] == process.pid and "await_event" in call["frames"]
    assert share(reply, "waits", "await_event") > 70
    assert "poll" in [row["cause"] for row in d.json("waits", *only)["rows"]]
    assert re.search(r"in flight.*await_event", d.ctl("latency", "handle_request", *only).stdout, re.S)
    process.kill()
    wait_until(lambda: d.json("latency", "handle_request", *only)["in_flight"] == 0)


def test_a_call_that_could_be_watched_says_how(d):
    assert d.json("latency", "getppid")["absence"] == "not_watched"
    assert "probe add syscall:getppid" in " ".join(d.ctl("latency", "getppid").stdout.split())
    assert "did you mean 'getppid'" in d.ctl("why", "getpppid", check=False).stderr
