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


def test_the_thousands_of_blockers_of_a_build_fit_in_a_small_query(daemon, tmp_path):
    crowd = [{"comm": "make", "cause": "run queue", "blocker_kind": "thread", "blocker": "cc1", "blocker_pid": pid, "ns": 10**6}
             for pid in range(100, 20100)]
    d = daemon("--no-collect", config="[query]\nmemory = 39M\n",
               state_dir=plant(tmp_path / "state", [{**STORY, "blockers": [*STORY["blockers"], *crowd]}]))
    reply = d.json("blockers")
    assert (reply["rows"][0]["comm"], len(reply["rows"]), reply["total_rows"]) == ("back", 10, 20002)
    assert sorted(row["comm"] for row in d.json("waits")["blockers"]) == ["CPU quota", "back", "cc1", "cc1"]
