"""`why` and `waits` over planted stores."""

import re

import pytest

from cli.planted import plant

MS, S = 10**6, 10**9


def bucket_of(ns):
    shift = max(ns.bit_length() - 6, 0)
    return (shift << 5) + (ns >> shift)


def inside(*calls):
    """The labels of a sample inside these (name, duration) calls."""
    return {"comm": "app", "pid": 7, "during": ";".join(name for name, _ in calls),
            "during_buckets": ";".join(str(bucket_of(ns)) for _, ns in calls)}


def wait(cause, stack, count, *calls, **keys):
    return {"cause": cause, "state": "runnable" if cause == "run queue" else "sleeping", "stack": stack,
            "count": count, "ns": count * 111 * MS, **inside(*calls), **keys}


def timing(probe, ns, count, on_cpu_ns=0, **keys):
    return {"probe": probe, "comm": "app", "pid": 7, "ns": ns, "count": count, "on_cpu_ns": on_cpu_ns, **keys}


COMMON, RARE = ("serve", 10 * MS), ("serve", 500 * MS)


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("why") / "s", [{
        "start": -60,
        "timings": [
            # serve: 8 s of computing in common calls, and 2 s on the disk in four rare ones.
            timing("serve", 10 * MS, 800, 9 * MS, run_queue_ns=1 * MS),
            timing("serve", 500 * MS, 4),
            timing("fsync", 450 * MS, 4, during="serve"),
            timing("ext4_sync_file", 400 * MS, 4, during="serve;fsync"),
            {"probe": "block_io", "ns": 300 * MS, "count": 40, "during": "serve;fsync;ext4_sync_file",
             "comm": "app", "fields": "dev=vda;op=write"},
            timing("fsync", 100 * MS, 50),
            timing("walk", 30 * MS, 100),
            timing("walk", 20 * MS, 100, during="walk"),
            timing("walk", 10 * MS, 100, during="walk;walk"),
            timing("visit", 3 * MS, 100, during="walk"),
            timing("visit", 3 * MS, 100, during="walk;walk;walk"),
            timing("blink", 1 * MS, 3),
            timing("spread", 10 * MS, 1000, 10 * MS)],
        # Twice as many as the CPU time accounts for, as if by chance.
        "cpu": [{"stack": "main;serve;parse", "count": 1080, **inside(COMMON)},
                {"stack": "main;serve;render;libc.so.6!memcpy", "count": 360, **inside(COMMON)},
                {"stack": "main;outside", "count": 5000, "comm": "app", "pid": 7},
                *({"stack": f"main;spread;a{i % 4};b{i % 20};c{i};" + "deep;" * 60 + "leaf", "count": 1,
                   **inside(("spread", 10 * MS))} for i in range(1000))],
        "waits": [
            wait("disk", "main;serve;save;ext4_sync_file_[k]", 15, RARE, ("fsync", 450 * MS)),
            wait("futex", "main;serve;lock", 5, RARE, type="mutex"),
            wait("run queue", "main;serve;parse", 2, COMMON),
            wait("sleep", "main;walk;walk;nap", 27, ("walk", 30 * MS), ("walk", 20 * MS)),
            wait("pipe", "main;blink;read", 1, ("blink", 1 * MS)),
            wait("socket", "main;stuck;recv", 80, ("stuck", 9 * S)),
            wait("poll", "main;loop", 90, idle="yes"),
            wait("pipe", "main;x\x1b[2J y", 3, comm="<b>\x1b\n")],
        "locks": [{"stack": "main;serve;save;down_write_[k]", "count": 8, "ns": 200 * MS, "lock": "inode.i_rwsem",
                   "type": "rwsem write", "caller": "ext4_write", **inside(RARE)}],
        "calls": [{"probe": "stuck", "comm": "app", "pid": 7, "at": 1, "duration_ns": 9 * S, "on_cpu_ns": 0,
                   "in_flight": True, "stack": "main;stuck;recv"},
                  {"probe": "blink", "comm": "app", "pid": 7, "duration_ns": MS, "stack": "main;wink;blink"}],
    }]))


def shares(reply):
    return {(s["signal"], s["frames"][-1]): round(s["percent"], 1) for s in reply["stacks"]}


@pytest.mark.sanitize
def test_samples_share_out_the_exact_parts(d):
    reply = d.json("why", "serve")
    assert [reply[key] for key in ("count", "sum_ns", "on_cpu_ns", "run_queue_ns", "blocked_ns")] == [
        804, 10 * S, 7200 * MS, 800 * MS, 2 * S]
    assert shares(reply) == {
        ("cpu", "parse"): 54, ("cpu", "memcpy"): 18, ("waits", "ext4_sync_file"): 15, ("waits", "parse"): 8,
        ("waits", "lock"): 5, ("locks", "down_write"): 2}
    assert reply["stacks"][0]["frames"] == ["main", "serve", "parse"] and not reply["too_few_samples"]
    disk = next(cause for cause in reply["causes"] if cause["cause"] == "disk")
    assert disk["percent"] == pytest.approx(15) and 3 < disk["margin"] < 5


def test_the_screen(d):
    text = d.ctl("why", "serve").stdout
    print(text)
    assert "It spent 72% of the time running on a CPU, 15% waiting for the disk." in text
    for line in (r"on CPU +72\.0% +7\.20 s", r"18\.0% .* fsync", r"54\.0% +parse", r"18\.0% +render > memcpy",
                 r"15\.0% +serve > save > \[k\] ext4_sync_file", r"2\.0% .* inode\.i_rwsem .* ext4_write",
                 r"rough: only 2 samples", r"try --slower-than 100ms"):
        assert re.search(line, text), line
    assert "outside" not in text and "oo few" not in text


def test_nested_calls_have_exact_shares(d):
    rows = d.json("why", "serve")["nested"]
    assert [(row["path"], row["count"], round(row["percent"]), row["asynchronous"]) for row in rows] == [
        (["fsync"], 4, 18, False),
        (["fsync", "ext4_sync_file"], 4, 16, False),
        (["fsync", "ext4_sync_file", "block_io"], 40, 120, True)]
    assert [row["name"] for row in d.json("why", "fsync")["within"]] == ["serve"]
    assert d.json("why", "fsync", "--during", "serve")["count"] == 4


def test_slower_than_explains_the_tail_alone(d):
    reply = d.json("why", "serve", "--slower-than", "100ms")
    assert (reply["count"], reply["on_cpu_ns"], reply["blocked_ns"]) == (4, 0, 2 * S)
    assert shares(reply) == {("waits", "ext4_sync_file"): 75, ("waits", "lock"): 25, ("locks", "down_write"): 10}
    assert [(row["name"], row["percent"], row["estimated"]) for row in reply["nested"]] == [("fsync", 75, True)]
    text = d.ctl("why", "serve", "--slower-than", "100ms").stdout
    assert "4 of 804 calls, with 20% of their time" in text and "parse" not in text


def test_the_tail_of_an_inner_call_goes_by_its_own_duration(d):
    assert d.json("why", "fsync", "--slower-than", "400ms")["samples"] == 15
    assert d.json("why", "fsync", "--slower-than", "480ms")["samples"] == 0


def test_recursion_counts_once(d):
    reply = d.json("why", "walk")
    assert (reply["count"], reply["sum_ns"], reply["recursive_calls"]) == (100, 3 * S, 200)
    assert [(row["path"], row["percent"]) for row in reply["nested"]] == [(["visit"], 20)]
    assert shares(reply) == {("waits", "nap"): 100}


def test_too_few_samples_are_not_passed_off_as_a_cause(d):
    assert d.json("why", "blink")["too_few_samples"]
    text = d.ctl("why", "blink").stdout
    assert "Too few samples" in text and "100% of the time blocked." in text and "main > wink > blink" in text


def test_calls_that_end_on_another_thread_are_not_split(d):
    reply = d.json("why", "block_io")
    assert (reply["blocked_ns"], reply["unsplit_ns"], reply["stacks"]) == (0, 12 * S, [])
    text = d.ctl("why", "block_io").stdout
    assert "another" in text and "dev=vda" in text and "ext4_sync_file" in text


def test_a_call_is_explained_while_it_hangs(d):
    reply = d.json("why", "stuck")
    assert (reply["count"], reply["in_flight"], reply["total_ns"]) == (0, 1, 9 * S)
    assert shares(reply) == {("waits", "recv"): 100}
    assert "100% of the time waiting for a socket" in d.ctl("why", "stuck").stdout


def test_a_thousand_deep_stacks_fit_one_screen(d):
    text = d.ctl("why", "spread").stdout
    assert len(text.splitlines()) <= 24 and max(map(len, text.splitlines())) <= 100
    assert len(re.findall(r"25\.0%  a\d", text)) == 4
    assert len(d.ctl("why", "spread", "-n", "0").stdout.splitlines()) > 1000
    assert len(d.json("why", "spread")["stacks"]) == 1000 and len(d.json("why", "spread", "-n", "7")["stacks"]) == 7


def test_waits_ranks_causes_then_stacks(d):
    reply = d.json("waits")
    assert [(row["cause"], row["samples"]) for row in reply["rows"]] == [
        ("socket", 80), ("sleep", 27), ("disk", 15), ("futex", 5), ("pipe", 4), ("run queue", 2)]
    assert [stack["samples"] for stack in reply["rows"][4]["stacks"]] == [3, 1]
    assert reply["hidden_ns"] == 90 * 111 * MS and reply["rows"][0]["threads"] == pytest.approx(0.888)
    assert d.json("waits", "--all")["rows"][0]["cause"] == "poll"
    assert {row["cause"] for row in d.json("waits", "--during", "serve")["rows"]} == {"disk", "futex", "run queue"}


def test_waits_keeps_names_text(d):
    text = d.ctl("waits").stdout
    assert "\x1b" not in text and r"<b>\x1b\x0a" in text and r"x\x1b[2J y" in text
