"""Asking changes nothing: what is stored and governed, and what the printed times select."""
import json
import os
import re
import time
from datetime import datetime

import pytest
from harness import BUILD, wait_until, workload
from live.storing import BUSY, CPU_ONLY, away_from_the_hour, stored_until


def ns_of(text):
    return round(datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() * 1e6) * 1000


def taken(d):
    return d.json("status")["tallies"]["cpu"]["taken"]


@pytest.mark.sanitize
def test_polling_stores_nothing_and_still_sees_everything(daemon, profctl, tmp_path):
    away_from_the_hour()
    d = daemon("--interval", "1h")
    d.spawn(BUSY)
    counts = [d.json("status") and d.json("top")["samples"] for _ in range(15)]
    d.cgroup.kill()
    assert counts == sorted(counts) and counts[-1] > counts[0]
    d.ctl("snapshot", "-o", tmp_path / "saved")
    assert json.loads(profctl("--file", tmp_path / "saved", "top", "--json").stdout)["samples"] == taken(d)
    assert stored_until(d) == 0
    before = d.json("top", "-n", "0")
    assert before["samples"] == taken(d)

    d.restart()  # The parts are now one stored interval, so its last moment brings in all of it.
    after = d.json("top", "-n", "0", "--since", f"@{ns_of(before['until']) / 1e9 - 0.01}")
    assert after["since"] == before["since"] and after["samples"] == before["samples"]
    assert sorted(map(str, after["rows"])) == sorted(map(str, before["rows"]))


def test_queries_do_not_force_writes_that_are_held_back(daemon):
    d = daemon("--interval", "200ms", config="write_interval = 1h\n" + CPU_ONLY)
    d.spawn(BUSY)
    first = wait_until(lambda: stored_until(d))
    wait_until(lambda: ns_of(d.json("top")["until"]) > first + 1e9)
    d.cgroup.kill()
    assert d.json("top")["samples"] == taken(d)
    assert stored_until(d) == first


@pytest.mark.timing
def test_intervals_end_on_round_times(daemon):
    d = daemon("--interval", "500ms", config=CPU_ONLY)
    ends = set()
    wait_until(lambda: ends.add(stored_until(d)) or len(ends - {0}) == 5)
    assert all(end % 10**6 == 0 for end in ends)
    assert sum(end % (500 * 10**6) == 0 for end in ends - {0}) >= 3  # A late one tells its true end.


@pytest.mark.sanitize
def test_answers_that_follow_each_other_add_up_exactly(daemon):
    d = daemon("--interval", "700ms", "--frequency", "999", config=CPU_ONLY)
    answers = [d.json("top")]
    d.spawn(BUSY)
    for _ in range(12):
        time.sleep(0.15)
        answers.append(d.json("top", "--since", answers[-1]["until"]))
        assert answers[-1]["since"] == answers[-2]["until"]
    d.cgroup.kill()
    answers.append(d.json("top", "--since", answers[-1]["until"]))
    assert sum(answer["samples"] for answer in answers) == taken(d) > 100
    wait_until(lambda: stored_until(d) >= ns_of(answers[-1]["until"]))
    for answer in answers:  # The cuts outlast their intervals.
        again = d.json("top", "--since", answer["since"], "--until", answer["until"])
        assert [again[key] for key in ("since", "until", "samples")] == [
            answer[key] for key in ("since", "until", "samples")]


@pytest.mark.parametrize("zone", ["UTC", "CET-1CEST,M3.5.0,M10.5.0/3"])
def test_the_end_time_in_a_header_can_be_pasted(daemon, zone):
    d = daemon("--frequency", "999", config=CPU_ONLY)
    d.run([workload("hot_loop"), "0.2"])
    end = re.search(r" to (.*) \(", d.ctl("top", env={"TZ": zone}).stdout)[1]
    d.run([workload("stack_shapes"), "plain", "0.1"])
    out = d.ctl("top", "--since", end, env={"TZ": zone}).stdout
    assert "spin" in out and "two_loops" not in out and "overlap" not in out
    assert end.rsplit(" ", 1)[0] + " to " in out


def test_a_note_gives_the_overlap_once_a_cut_is_forgotten(daemon):
    away_from_the_hour()
    d = daemon("--interval", "1h", config=CPU_ONLY)
    time.sleep(0.1)
    first = d.json("top")
    d.restart()
    second = d.json("top", "--since", first["until"])
    assert second["since"] == first["since"]
    assert any("overlaps the time before --since by" in notice for notice in second["notices"])


def test_a_runs_window_is_that_of_the_run_and_not_of_its_interval(daemon):
    d = daemon("--interval", "3s", config=CPU_ONLY)
    time.sleep(0.5)
    began = time.time_ns()
    result = d.run([BUILD / "profctl", "--socket", d.socket, "run", "--json", workload("hot_loop"), "0.1"])
    ended, report = time.time_ns(), json.loads(result.stdout)
    wait_until(lambda: stored_until(d) > ended)
    top = d.json("top", "--run", report["run"])
    assert began <= ns_of(top["since"]) and ns_of(top["until"]) <= ended + 10**6
    assert top["samples"] == report["samples"]


@pytest.mark.timing
def test_polling_takes_no_samples_from_slow_calls(daemon):
    away_from_the_hour()
    d = daemon("--interval", "1h", config="budget = off\n[waits]\nfrequency = 100\n")
    d.ctl("probe", "add", f"func:{workload('explained')}:handle_request")
    process = d.spawn([workload("explained"), "mixed", "10"])  # Each call takes 100 ms.
    while process.poll() is None:
        d.call("io.profd.daemon.Status", {})
        time.sleep(0.03)

    def share_in_slow_calls():
        during = ["top", "--signal", "waits", "--during", "handle_request"]
        return d.json(*during, "--slower-than", "90ms")["samples"] / d.json(*during)["samples"]

    assert share_in_slow_calls() > 0.9
    d.restart()
    assert share_in_slow_calls() > 0.9


@pytest.mark.timing
def test_polling_is_not_charged_to_the_governor(daemon):
    def cpu_ns():
        return sum(map(int, open(f"/proc/{d.pid}/stat").read().rsplit(")", 1)[1].split()[11:13])) * 1e7

    # The hook on pages is charged for each page that anything on the machine allocates.
    d = daemon("--interval", "1h", config=CPU_ONLY + "[memory]\nenabled = no\n")
    before = cpu_ns()
    while cpu_ns() < before + max(2e8, before / 5):  # The end of the start is charged too, and takes longer on a slow machine.
        d.call("io.profd.profile.Top", {"query": {"until_ns": 10**9}})
        d.call("io.profd.daemon.Status", {})
    status = d.json("status")
    charged_ns = status["cpu_percent"] / 100 * os.cpu_count() * status["uptime_ns"]
    assert charged_ns < (cpu_ns() - before) / 2
