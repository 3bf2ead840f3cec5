"""The CPU sampler against planted truth: shares, totals, rates, and what it loses."""
import re
from collections import Counter

import pytest
from harness import BUILD, require, run, wait_until, workload
from live.stacks import FAST, NO_RUNTIMES, collector, folded, matching
from live.test_store import fill, small_disk

QUIET = "budget = 0\n[waits]\nenabled = no\n[locks]\nenabled = no\n[latency]\nenabled = no\n" + NO_RUNTIMES


def shapes(*arguments):
    return [workload("stack_shapes"), *map(str, arguments)]


def rows(d, *arguments):
    return {row["symbol"]: row for row in d.json("top", "--limit", "0", *arguments)["rows"]}


def sampler(d):
    return collector(d.json("status"), "cpu")


@pytest.mark.sanitize
@pytest.mark.timing
def test_a_split_of_75_to_25_is_found(daemon):
    d = daemon("--interval", "1s", "--frequency", "2999", config=FAST)
    d.run(shapes("split", 1.5))
    found = rows(d)
    assert found["three_quarters"]["self_percent"] == pytest.approx(75, abs=5)
    assert found["one_quarter"]["self_percent"] == pytest.approx(25, abs=5)
    assert d.json("top")["total_ns"] == pytest.approx(1.5e9, rel=0.2)


@pytest.mark.timing
def test_work_in_step_with_the_configured_rate_is_not_mistaken(daemon):
    """A fixed period would put every sample at one place in the work's cycle."""
    d = daemon("--frequency", "1000", config=QUIET)
    d.run([workload("stack_shapes"), "periodic", "0.1", "1000"])
    process = d.spawn(shapes("periodic", 1.2, 1000))
    process.wait()
    stacks = folded(d, "--pid", process.pid)["periodic"]
    early, late = (matching(stacks, f";{name};").total() for name in ("early", "late"))
    assert early / (early + late) == pytest.approx(0.25, abs=0.07)


@pytest.mark.timing
def test_the_timer_slows_while_idle_and_a_burst_keeps_its_time(daemon):
    d = daemon(config=QUIET)
    wait_until(lambda: sampler(d)["timer_frequency"] == 19, timeout=30)
    before = d.cgroup.cpu_ns()
    d.run(shapes("split", 1.5))
    assert sampler(d)["timer_frequency"] == 99
    assert sampler(d)["taken"] > 75
    assert d.json("top")["total_ns"] == pytest.approx(d.cgroup.cpu_ns() - before, rel=0.2)


def test_the_idle_rate_follows_a_raised_frequency(daemon):
    d = daemon(config=FAST)
    wait_until(lambda: sampler(d)["timer_frequency"] == 199, timeout=30)


@pytest.mark.timing
def test_top_kernel_agrees_with_perf_report(daemon, tmp_path):
    d = daemon(config=FAST)
    data = tmp_path / "perf.data"
    load = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=4k", "count=150000"]
    d.run([require("perf"), "record", "-N", "-e", "cpu-clock:k", "-F", "1499", "-o", data, "--", *load])
    report = run(["perf", "report", "-i", data, "--stdio", "--sort", "symbol"]).stdout
    theirs = {name: float(share) for share, name in re.findall(r"^ *([\d.]+)% +\[k\] (\S+)", report, re.M)}
    ours = {name: row["self_percent"] for name, row in rows(d, "--kernel", "--comm", "dd").items()}
    assert max(ours, key=ours.get) == max(theirs, key=theirs.get)
    for name in theirs.keys() | ours.keys():
        assert ours.get(name, 0) == pytest.approx(theirs.get(name, 0), abs=8), name


@pytest.mark.timing
def test_no_frame_is_named_from_an_earlier_file(daemon, tmp_path):
    for name in ("first", "other"):
        source = f"void {name}(void) {{ for (volatile long i = 0; i < 100000000; i++); }} void work(void) {{ {name}(); }}"
        run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / f"{name}.so"], input=source)
    d = daemon(config=FAST)
    places = d.run([workload("stack_reload"), tmp_path / "first.so", tmp_path / "other.so", "--",
                    *shapes("plain", 0.1)]).stdout.split()
    assert places[0] == places[1], "the second library did not take the first one's address"
    stacks = folded(d)
    for comm, own, foreign in [("first.so", "first", "other|spin"), ("other.so", "other", "first|spin"),
                               ("plain", "spin", "first|other|work")]:
        assert matching(stacks[comm], f"(^|;){own}$").total() > 0.8 * stacks[comm].total()
        assert not matching(stacks[comm], f"(^|;)({foreign})(;|$)")


def kept_lost_taken(d):
    top = d.json("top")
    lost = sum(count for cause, count in d.json("status")["lost"].items() if "map full" in cause)
    return top["samples"], lost, sampler(d)["taken"]


@pytest.mark.timing
def test_50000_distinct_stacks_stay_apart(daemon):
    d = daemon("--frequency", "10000", "--interval", "1m", config=QUIET)
    d.run(shapes("distinct", 6.5))
    stacks = matching(folded(d)["distinct"], r"distinct;.*;(odd|even)(;|$)")
    assert len(stacks) >= 50000
    for stack in stacks:
        frames = Counter(stack.split(";"))
        assert frames["left"] + frames["right"] == 24 and frames["right"] % 2 == frames["odd"], stack
    kept, lost, taken = kept_lost_taken(d)
    assert (kept, lost) == (taken, 0)


@pytest.mark.sanitize
def test_with_tiny_maps_kept_and_lost_add_up(daemon):
    d = daemon("--frequency", "5000", config=QUIET + "[cpu]\nentries = 16\n")
    d.run(shapes("plain", 0.2))
    d.json("top")
    d.suspend()  # Or it would take over what the maps cannot hold.
    d.run(shapes("distinct", 1))
    d.resume()
    kept, lost, taken = kept_lost_taken(d)
    assert lost > 1000 and kept + lost == taken
    result = d.ctl("top")
    assert "map full" in result.stdout + result.stderr


@pytest.mark.timing
def test_stacks_lost_while_the_daemon_was_stopped_are_explained(daemon):
    d = daemon("--frequency", "10000", config=QUIET)
    d.run(shapes("plain", 0.2))
    assert not any("[unknown]" in notice for notice in d.json("top")["notices"])
    d.suspend()
    d.run(shapes("distinct", 1))
    d.resume()
    assert rows(d)["[unknown]"]["samples"] > 100
    assert any("[unknown] because their stacks were lost" in notice for notice in d.json("top")["notices"])


def test_on_a_full_disk_kept_and_lost_add_up(small_disk, daemon):
    d = daemon("--interval", "200ms", config="memory = 20M\n" + QUIET, state_dir=small_disk / "state")
    fill(small_disk)
    d.ctl("boost", "-F", "10000", "--for", "1m")
    d.spawn(shapes("distinct", 60))
    wait_until(lambda: d.json("status")["tallies"].get("daemon", {}).get("intervals_dropped", 0) >= 5, timeout=60)
    d.cgroup.kill()
    (small_disk / "filler").unlink()
    wait_until(lambda: not d.json("status")["write_error"], timeout=30)
    top, status = d.json("top"), d.json("status")
    causes = ["not_written", "writer_too_slow", "map full"]
    lost = sum(status["lost"].get(f"cpu.{cause}", 0) for cause in causes)
    assert lost == sum(top["losses"].get(cause, 0) for cause in causes) > 0
    assert top["samples"] + lost == sampler(d)["taken"]


@pytest.mark.timing
def test_a_reload_changes_the_rate_and_not_the_time(daemon):
    d = daemon(config=QUIET + "[cpu]\nfrequency = 200\n")
    for hz in (200, 2000):
        d.reload(config=QUIET + f"[cpu]\nfrequency = {hz}\n")
        wait_until(lambda: sampler(d)["frequency"] == hz)
        process = d.spawn(shapes("plain", 0.8))
        process.wait()
        top = d.json("top", "--pid", process.pid)
        assert top["total_ns"] / top["samples"] == pytest.approx(1e9 / hz, rel=0.031)
        assert top["total_ns"] == pytest.approx(0.8e9, rel=0.3)


@pytest.mark.timing
def test_during_a_run_other_tasks_keep_the_base_rate_and_their_time(daemon):
    d = daemon("--frequency", "100", config=QUIET)
    other = d.spawn(["sh", "-c", 'sleep 0.3; exec "$@"', "-", *shapes("plain", 0.8)])
    d.run([BUILD / "profctl", "--socket", d.socket, "run", "-F", "900", "--", "sh", "-c",
           f"{workload('stack_shapes')} split 0.8; while kill -0 {other.pid} && ! grep -q zombie /proc/{other.pid}/status; do sleep 0.05; done"])
    for comm, hz in [("split", 900), ("plain", 100)]:
        top = d.json("top", "--comm", comm)
        assert top["total_ns"] / top["samples"] == pytest.approx(1e9 / hz, rel=0.1)
        assert top["total_ns"] == pytest.approx(0.8e9, rel=0.3)


def has_cycles():
    return "cycles" in run([require("perf"), "list", "hw"], check=False).stdout


@pytest.mark.timing
def test_cycles_are_scaled_to_time(daemon):
    if not has_cycles():
        pytest.skip("this machine has no cycle counter")
    d = daemon("--event", "cycles", config=FAST)
    d.run(shapes("split", 2))
    assert d.json("status")["event"] == "cycles"
    assert rows(d)["three_quarters"]["self_percent"] == pytest.approx(75, abs=5)
    assert d.json("top")["total_ns"] == pytest.approx(2e9, rel=0.2)


@pytest.mark.timing
def test_cycles_without_a_counter_are_refused_with_the_remedy(daemon):
    if has_cycles():
        pytest.skip("this machine has a cycle counter")
    d = daemon("--event", "cycles")
    assert sampler(d)["state"] == "failed" and "use the event cpu-clock" in sampler(d)["summary"]
    d.restart("--interval", "10s", config=FAST)
    d.reload(config=FAST + "[cpu]\nevent = cycles\n")
    wait_until(lambda: "use the event cpu-clock" in sampler(d)["summary"])
    d.run(shapes("plain", 0.1))
    assert rows(d)["spin"]["samples"] > 20 and sampler(d)["event"] == "cpu-clock"
