"""`memory` and --signal memory, over planted stores."""
import contextlib
import json
import re

import pytest

from cli.export_readers import read_folded, read_pprof, read_speedscope
from cli.tmux import Terminal
from cli.windows import at, by, interval, serve

MB = 1 << 20
SHOP = {"pid": 7, "comm": "shop", "type": "private"}
JOB = {"pid": 8, "comm": "job", "type": "private"}
LEAK, BUFFER = "main;serve;remember;libc.so.6!memset", "main;serve;render;libc.so.6!memset"
WINDOW = ("--since", at(10), "--until", at(610))


def row(who, stack, megabytes, state=""):
    return {**who, "stack": stack, "count": 4 * megabytes, "value": megabytes * MB, "state": state}


def levels(anon, cache, slab=100):
    sizes = {"anon": anon, "cache": cache, "slab": slab, "shmem": 50, "kernel": 30, "memory_total": 8000,
             "free": 8000 - anon - cache - slab - 100}
    return {f"{name}_bytes": megabytes * MB for name, megabytes in sizes.items()}


# In the window, `remember` keeps 200 MB, `render` holds 2 GB for a while, and a job ends with 90 MB.
STORY = [
    interval(0, machine=levels(1000, 3000), memory=[row(SHOP, "main;warm_up", 300)]),
    interval(10, duration=290, machine=levels(3100, 2000), memory=[row(SHOP, LEAK, 100), row(SHOP, BUFFER, 2000)]),
    interval(300, duration=300, machine=levels(1290, 2000),
             memory=[row(SHOP, LEAK, 100), row(SHOP, BUFFER, 2000, "released"), row(JOB, "main;load", 90)]),
    interval(600, machine=levels(1150, 2500, slab=140),
             memory=[row(SHOP, "main;warm_up", 50, "released"), row(JOB, "main;load", 90, "ended")]),
]


@pytest.fixture(scope="module")
def story(module_daemon, tmp_path_factory):
    return serve(module_daemon, tmp_path_factory.mktemp("story"), STORY)


def stacks_by_pid(reply):
    return {row["pid"]: [(stack["kept_bytes"] // MB, ";".join(stack["frames"])) for stack in row["stacks"]]
            for row in reply["rows"]}


KEPT = {7: [(200, "main;serve;remember;memset")], 8: [(90, "main;load")]}


@pytest.mark.sanitize
def test_processes_are_ranked_by_what_they_still_hold_or_held_at_their_end(story):
    reply = story.json("memory", *WINDOW)
    assert [(row["pid"], row["grown_bytes"] // MB, row["ended"]) for row in reply["rows"]] == [(7, 200, False), (8, 90, True)]
    assert stacks_by_pid(reply) == KEPT
    assert (reply["grown_bytes"], reply["ended_bytes"]) == (200 * MB, 90 * MB)
    text = story.ctl("memory", *WINDOW).stdout
    for words in ("200 MB  main > serve > remember > memset", "job (8) held at its end", "first touched it"):
        assert words in text


def test_a_window_that_ends_before_a_release_has_the_memory(story):
    reply = story.json("memory", "--since", at(10), "--until", at(300))
    assert stacks_by_pid(reply) == {7: [(2000, "main;serve;render;memset"), (100, "main;serve;remember;memset")]}


def test_the_uses_of_the_machines_memory_add_up_to_all_of_it(story):
    shares = story.json("memory", *WINDOW)["machine"]
    assert sum(share["bytes"] for share in shares) == 8000 * MB
    assert {share["name"]: share["change_bytes"] // MB for share in shares if share["change_bytes"]} == {
        "private": 150, "page_cache": -500, "slab": 40, "free": 310}
    assert story.json("memory", *WINDOW, "--comm", "shop")["machine"] == []
    assert "leave out the window's first interval" in story.ctl("memory", "--since", at(0)).stdout


def test_a_pid_is_another_process_after_a_reboot(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(start, machine={"boot_id": boot}, memory=[row(SHOP, LEAK, megabytes)])
                                 for start, boot, megabytes in [(0, "a", 30), (100, "b", 20)]])
    assert [(row["grown_bytes"] // MB, row["ended"]) for row in d.json("memory", "--since", at(0))["rows"]] == [
        (30, True), (20, False)]


def test_the_short_jobs_of_a_build_neither_hide_a_leak_nor_pass_for_one(daemon, tmp_path):
    def ended(who, stack, megabytes, samples):
        return [{**row(who, stack, megabytes, state), "count": samples} for state in ("", "ended")]

    light = {"comm": "cc1", "type": "private"}  # The store has dropped their pids.
    d = serve(daemon, tmp_path, [interval(0, memory=[
        row(SHOP, LEAK, 10), row(light, "main;serve", 3),
        *ended(light, "main;compile", 4000, samples=250), *ended(JOB, "main;load", 16, samples=1)])])
    reply = d.json("memory", "--since", at(0))
    assert [row["grown_bytes"] // MB for row in reply["rows"]] == [10, 3]
    assert (reply["grown_bytes"], reply["ended_bytes"]) == (13 * MB, 0)


def test_every_view_shows_only_what_is_kept(story):
    flags = ("--signal", "memory", *WINDOW)
    assert by(story.json("top", *flags), "symbol", "self_bytes") == {"memset": 200 * MB, "load": 90 * MB}
    assert [row["symbol"] for row in story.json("callers", "memset", *flags)["rows"]][:2] == ["memset", "remember"]
    assert sum(part["bytes"] for part in story.json("timeline", *flags)["slices"]) == 290 * MB
    assert "290 MB of memory gained and kept, 495 KB/s on average" in story.ctl("timeline", *flags).stdout


@pytest.mark.parametrize("form, read", [("folded", read_folded), ("pprof", read_pprof), ("speedscope", read_speedscope)])
def test_exports_are_in_bytes(story, tmp_path, form, read):
    story.ctl("dump", "--signal", "memory", *WINDOW, "--format", form, "-o", tmp_path / "out")
    assert read(tmp_path / "out") == {("shop", "main", "serve", "remember", "memset"): 200 * MB, ("job", "main", "load"): 90 * MB}


def test_diff_lists_a_leak_but_not_a_job_that_has_ended(story):
    reply = story.json("diff", *WINDOW, "--base-since", at(-600), "--base-until", at(10))
    assert [row["comm"] for row in reply["rows"] if row["kind"] == "memory"] == ["shop"]


def test_it_survives_roll_ups_and_snapshots(daemon, profctl, tmp_path):
    days_ago = [{**part, "start": part["start"] - 2 * 86400} for part in STORY[1:]]
    d = serve(daemon, tmp_path, days_ago + [interval(0)], roll_up=True)
    assert stacks_by_pid(d.json("memory", "--since", "7d")) == KEPT
    d.ctl("snapshot", "--since", "7d", "-o", tmp_path / "saved.profd")
    assert stacks_by_pid(json.loads(profctl("--file", tmp_path / "saved.profd", "memory", "--json").stdout)) == KEPT


def test_the_browser_has_a_tab_that_leads_to_a_processs_stacks(story, public_tmp):
    with contextlib.closing(Terminal(public_tmp, story, *WINDOW, size=(100, 40))) as terminal:
        terminal.shows("1 CPU")
        terminal.press("6").shows("6 Memory", "Memory growth", "remember", "page cache")
        terminal.selects("shop")
        terminal.press("Enter").shows("by stack", "200 MB", "remember", without=["load", "render"])


def test_a_process_that_gave_its_memory_back_shows_its_peak(daemon, tmp_path):
    account = {"pid": 8, "comm": "job", "peak_rss_bytes": 300 * MB}
    d = serve(daemon, tmp_path, [interval(0, memory=[row(JOB, "main;load", 290)], processes=[account]),
                                 interval(10, memory=[row(JOB, "main;load", 288, "released")], processes=[{**account, "exits": 1}])])
    job, = d.json("memory", "--since", at(0), "--until", at(20))["rows"]
    assert (job["grown_bytes"], job["peak_rss_bytes"]) == (2 * MB, 300 * MB)
    assert "300 MB" in d.ctl("memory", "--since", at(0), "--until", at(20)).stdout


def test_growth_that_no_stack_explains_is_shown_unless_sampling_could_account_for_it(daemon, tmp_path):
    grown_and_sampled = {"close": (100, 85), "partly": (100, 40), "missed": (50, 0), "slight": (3, 0)}
    processes, memory = [], []
    for pid, (comm, (grown, sampled)) in enumerate(grown_and_sampled.items(), 1):
        processes.append({"pid": pid, "comm": comm, "grown_bytes": grown * MB})
        memory += [row({**SHOP, "pid": pid, "comm": comm}, "main;load", sampled)] if sampled else []
    d = serve(daemon, tmp_path, [interval(0, processes=processes, memory=memory)])
    sections = re.findall(r"(?m)^(\w+) \(\d\) holds:\n((?: .*\n)*)", d.ctl("memory", "--since", at(0)).stdout)
    assert {comm: re.findall(r"([\d.]+) MB  in no stack that was sampled", text) for comm, text in sections} == {
        "close": [], "partly": ["60.0"], "missed": ["50.0"]}
    assert "holds:" not in d.ctl("memory", "--since", at(0), "--comm", "missed").stdout
