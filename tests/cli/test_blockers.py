"""`blockers` on planted stores."""

import contextlib

import pytest

from cli.planted import plant
from cli.tmux import Terminal

SECOND = 10**9
FRONT = {"comm": "front", "pid": 10, "cause": "socket", "state": "sleeping"}
BACK = {"blocker_kind": "thread", "blocker": "back", "blocker_pid": 30, "blocker_tid": 30, "blocker_thread": "back",
        "blocker_state": "running", "chain": "socket;middle;TCP", "stack": "main;serve;rebuild"}
STORY = {
    "start": -60, "duration": 40,
    "waits": [{**FRONT, "stack": "main;ask", "ns": 35 * SECOND}, {"comm": "cron", "cause": "sleep", "state": "sleeping", "ns": 10 * SECOND},
              {"comm": "batch", "cause": "CPU quota", "state": "runnable", "ns": 5 * SECOND}],
    "blockers": [{**FRONT, **BACK, "ns": 28 * SECOND},
                 {"comm": "batch", "cause": "CPU quota", "blocker_kind": "quota", "blocker": "/batch.slice", "chain": "CPU quota", "ns": 5 * SECOND}],
}


@pytest.fixture(scope="module")
def story(module_daemon, tmp_path_factory):
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("blockers") / "state", [STORY]))


def test_the_chain_is_in_words_and_what_is_left_is_unassigned(story):
    reply = story.json("blockers")
    assert [row["summary"] for row in reply["rows"]] == [
        "front waited 28.0 s for middle (socket), which waited for back (TCP), which was computing in `rebuild`.",
        "batch waited 5.00 s for the CPU quota of /batch.slice."]
    assert reply["unassigned"] == [{"cause": "socket", "wait_ns": 7 * SECOND}] and reply["total_ns"] == 40 * SECOND
    assert "[unassigned]" in story.ctl("blockers").stdout


def test_a_filter_picks_victims_and_not_blockers(story):
    [row] = story.json("blockers", "--comm", "front")["rows"]
    assert (row["pid"], row["comm"], row["percent"]) == (30, "back", 80)
    assert [(stack["signal"], stack["frames"]) for stack in row["stacks"]] == [("cpu", ["main", "serve", "rebuild"])]
    assert story.json("blockers", "--comm", "back")["rows"] == []
    refused = story.ctl("blockers", "--kernel", check=False)
    assert refused.returncode and "picks victims" in refused.stderr


def test_the_browser_goes_from_a_wait_to_its_blocker_and_on_to_its_stacks(story, public_tmp):
    with contextlib.closing(Terminal(public_tmp, story, "browse", "--since", "5m", size=(120, 30))) as terminal:
        terminal.shows("CPU")
        terminal.press("2")
        terminal.shows("28.0 s behind back (pid 30)")
        terminal.press("B")
        terminal.shows("front waited 28.0 s for middle (socket)", "--cause socket")
        terminal.press("Enter")
        terminal.shows("blocker_pid=30", "rebuild")


def test_a_roll_up_keeps_the_heavy_blocker_whole_and_the_light_ones_by_name(daemon, tmp_path):
    def crowd(minute):
        return [{"comm": "make", "pid": pid, "tid": pid, "cause": "run queue", "blocker_kind": "thread", "blocker": "cc1", "blocker_pid": pid + 1,
                 "blocker_tid": pid + 1, "blocker_state": "running", "chain": "run queue", "stack": "main;parse", "ns": 10**6}
                for pid in range(1000 * minute, 1000 * minute + 1000)]

    start = -10 * 86400
    intervals = [{"start": start + 60 * i, "duration": 60, "blockers": [{**FRONT, **BACK, "ns": 30 * SECOND}, *crowd(i)]} for i in range(30)]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [*intervals, {"start": -60}], roll_up=True))
    reply = d.json("blockers", "--since", "12d", "-n", "0")
    first, second = reply["rows"][:2]
    assert (first["pid"], first["wait_ns"], first["stacks"][0]["frames"][-1]) == (30, 900 * SECOND, "rebuild")
    assert first["chains"][0]["chain"] == BACK["chain"] and first["victims"][0]["pid"] == 10
    assert (second["comm"], second["pid"], second["victims"][0]["comm"]) == ("cc1", None, "make")
    assert reply["total_ns"] == 930 * SECOND and reply["total_rows"] < 5000
