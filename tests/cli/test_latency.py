"""`latency` over planted stores."""

import json
import re
from datetime import datetime

import pytest

from cli.planted import plant
from harness import VarlinkError

US, MS, S = 10**3, 10**6, 10**9
STACK = "main;flush;libc.so.6!fsync;do_fsync_[k];[nfs]!nfs_file_fsync"
HOSTILE = 'a b"\x1b[31m<script>\n'


def watched(*names):
    return [{"kind": "probe", "topic": name, "name": "watched_ns", "value": 10 * S} for name in names]


def fsync(**keys):
    return {"probe": "nfs_fsync", "pid": 5, "comm": "dd", "fields": "dev=/mnt/a", **keys}


def hung(age_s):
    return fsync(pid=9, comm="writer", tid=10, stack=STACK + ";folio_wait_writeback_[k]",
                 at=10 - age_s, duration_ns=age_s * S, in_flight=True)


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    probes = watched("nfs_fsync", "nfs_getattr", "ext4_sync_file", "nfs4_open", "block_io")
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("latency") / "s", [
        {"start": -7200, "counters": watched("old_call")},
        {"start": -120,
         "timings": [
             *(fsync(ns=i * 100 * US, on_cpu_ns=10 * US) for i in range(1, 101)),
             {"probe": "ext4_sync_file", "comm": HOSTILE, "pid": 3, "ns": 5 * US, "count": 3,
              "fields": "dev=" + HOSTILE},
             {"probe": "nfs4_open", "ns": 0, "count": 30, "error": "ENOENT"},
             {"probe": "nfs4_open", "ns": 0, "count": 10}],
         "probe_events": [{"probe": "nfs4_open", "error": "ENOENT", "stack": "main;look;open_[k]", "count": 30},
                    {"probe": "nfs4_open", "stack": "main;load;open_[k]", "count": 10}],
         "calls": [fsync(tid=5, stack=STACK, at=1, duration_ns=10 * MS, result=0), hung(4),
                   {"probe": "ext4_sync_file", "comm": HOSTILE, "thread": HOSTILE + "t", "pid": 3,
                    "stack": "main;evil\x1b]0 name", "detail": "name=" + HOSTILE, "duration_ns": 5 * US}],
         "counters": [*probes, {"kind": "probe", "topic": "nfs_fsync", "name": "unmatched", "value": 2}]},
        {"timings": [fsync(pid=6, comm="db", fields="dev=/mnt/b", ns=400 * MS, count=3, error="EIO"),
                     fsync(pid=6, comm="db", fields="dev=/mnt/b", ns=20 * MS, error="ENOSPC"),
                     fsync(ns=30 * MS, error="restart")],
         "calls": [fsync(pid=6, comm="db", tid=7, stack=STACK, detail="dev=/mnt/b;fileid=12", at=2,
                         duration_ns=400 * MS, on_cpu_ns=4 * MS, result=-5, error="EIO"), hung(14)],
         "counters": probes},
    ]))


@pytest.mark.sanitize
def test_one_call_has_exact_totals_and_close_quantiles(d):
    durations = sorted([i * 100 * US for i in range(1, 101)] + [400 * MS] * 3 + [20 * MS, 30 * MS])
    reply = d.json("latency", "nfs_fsync")
    assert (reply["name"], reply["count"], reply["sum_ns"], reply["max_ns"]) == (
        "nfs_fsync", 105, sum(durations), 400 * MS)
    for key, rank in (("p50_ns", 53), ("p90_ns", 95), ("p99_ns", 104)):
        assert reply[key] == pytest.approx(durations[rank - 1], rel=0.02)
    assert (reply["unmatched"], reply["lost"]) == (2, 0) and reply["since"] < reply["until"]
    edges = [bucket["le_ns"] for bucket in reply["buckets"]]
    assert edges == sorted(set(edges))
    for bucket in reply["buckets"]:
        assert bucket["count"] == sum(bucket["ge_ns"] <= ns <= bucket["le_ns"] for ns in durations)


def test_errors_are_named_and_restarts_are_not_errors(d):
    reply = d.json("latency", "nfs_fsync")
    assert (reply["errors"], reply["errors_by_name"], reply["restarts"]) == (4, {"EIO": 3, "ENOSPC": 1}, 1)
    assert "Errors: EIO 3, ENOSPC 1" in d.ctl("latency", "nfs_fsync").stdout


def test_the_histogram_holds_every_call_and_fits_a_screen(d):
    text = d.ctl("latency", "nfs_fsync").stdout
    bars = re.findall(r"^ *[\d.]+ [num]?s +[\d.]+ [num]?s +(\d+)\b", text, re.M)
    assert sum(map(int, bars)) == 105 and 4 <= len(bars) <= 18
    assert text.isascii()


def test_the_table_ranks_by_time_and_folds_the_quiet_probes(d):
    rows = d.json("latency")["rows"]
    assert [(row["name"], row["count"]) for row in rows] == [
        ("nfs_fsync", 105), ("ext4_sync_file", 3), ("nfs4_open", 40), ("block_io", 0), ("nfs_getattr", 0)]
    assert "with no calls: block_io, nfs_getattr" in d.ctl("latency").stdout
    assert [row["name"] for row in d.json("latency", "nfs_*")["rows"]] == ["nfs_fsync", "nfs_getattr"]
    assert len(d.json("latency", "-n", "1")["rows"]) == 1


def test_every_loss_is_printed_in_a_few_lines(daemon, tmp_path):
    counters = [{"kind": "probe", "topic": f"call{i}", "name": name, "value": value}
                for i in range(10) for name, value in (("unmatched", 2), ("lost", 5))]
    text = daemon("--no-collect", state_dir=plant(tmp_path / "s", [{"start": -60, "counters": counters}])).ctl("latency").stdout
    assert "call0: 2 unmatched" in text and "call2: 5 calls could not be recorded" in text
    assert "7 more probes had 14 unmatched and 35 unrecorded calls" in text


def test_rows_have_buckets_on_request(d):
    assert "buckets" not in d.call("io.profd.latency.List")["rows"][0]
    row = d.call("io.profd.latency.List", {"buckets": True})["rows"][0]
    assert row["buckets"] == d.json("latency", "nfs_fsync")["buckets"]


@pytest.mark.parametrize("by, key, expected", [
    ("comm", "comm", {"db": 4, "dd": 101, "writer": 0}),
    ("pid", "pid", {6: 4, 5: 101, 9: 0}),
    ("error", "error", {"EIO": 3, "": 100, "restart": 1, "ENOSPC": 1}),
    ("dev", "dev", {"/mnt/b": 4, "/mnt/a": 101}),
    ("device", "device", {"/mnt/b": 4, "/mnt/a": 101}),
])
def test_by(d, by, key, expected):
    rows = d.json("latency", "nfs_fsync", "--by", by)["rows"]
    assert [(row[key], row["count"]) for row in rows] == list(expected.items())
    assert str(next(iter(expected))) in d.ctl("latency", "nfs_fsync", "--by", by).stdout


def test_an_unknown_key_is_refused_with_those_that_work(d):
    result = d.ctl("latency", "nfs_fsync", "--by", "colour", check=False)
    assert result.returncode == 2 and re.search(r"'colour'.*comm.*dev", result.stderr)


def test_filters(d):
    assert d.json("latency", "nfs_fsync", "--comm", "db")["count"] == 4
    assert d.json("latency", "nfs_fsync", "--slower-than", "25ms")["count"] == 4
    assert d.json("latency", "nfs_fsync", "--comm", "db")["in_flight"] == 0


def test_slowest_calls_are_whole(d):
    first, second = d.json("latency", "nfs_fsync")["slowest"]
    assert (first["duration_ns"], first["pid"], first["tid"], first["comm"]) == (400 * MS, 6, 7, "db")
    assert (first["result"], first["error"], first["blocked_ns"]) == (-5, "EIO", 396 * MS)
    assert first["fields"] == {"dev": "/mnt/b", "fileid": "12"} and first["time"] > second["time"]
    assert (first["frames"], first["kernel_frames"]) == (
        ["main", "flush", "fsync", "do_fsync", "nfs_file_fsync"], 2)
    text = d.ctl("latency", "nfs_fsync", "--slowest").stdout
    assert "fileid=12" in text and "main > flush > fsync > [k] do_fsync > nfs_file_fsync" in text
    assert [call["name"] for call in d.json("latency", "--slowest")["slowest"]] == [
        "nfs_fsync", "nfs_fsync", "ext4_sync_file"]


def test_a_call_in_flight_counts_once_with_its_age_at_the_end(d):
    reply = d.json("latency", "nfs_fsync")
    assert reply["in_flight"] == 1
    assert [call["duration_ns"] for call in reply["in_flight_calls"]] == [14 * S]
    within_the_first = f"@{datetime.fromisoformat(reply['until']).timestamp() - 15}"
    assert d.json("latency", "nfs_fsync", "--until", within_the_first)["in_flight_calls"][0]["duration_ns"] == 4 * S
    for command in (["latency"], ["latency", "nfs_fsync"]):
        assert re.search(r"in flight.*14\.0 s.*writer.*folio_wait_writeback", d.ctl(*command).stdout, re.S)


def test_a_count_probe_shows_errors_and_stacks(d):
    reply = d.json("latency", "nfs4_open")
    assert (reply["timed"], reply["count"], reply["errors"]) == (False, 40, 30)
    assert [(e["error"], e["count"], e["frames"][1]) for e in reply["events"]] == [
        ("ENOENT", 30, "look"), ("", 10, "load")]
    assert re.search(r"30 +75\.00% +ENOENT\n +main > look", d.ctl("latency", "nfs4_open").stdout)


@pytest.mark.parametrize("command", ["latency", "why"])
@pytest.mark.parametrize("words, absence, said", [
    (["nfs_getattr"], "no_calls", "No calls to nfs_getattr"),
    (["nfs_fsync", "--comm", "nobody"], "filtered", "match the filter"),
    (["nfs_fsync", "--slower-than", "1min"], "filtered", "the slowest of 105 took 400 ms"),
    (["old_call"], "not_watched", "not watched then"),
    (["nfs_fsync", "--since", "3h", "--until", "1h"], "not_watched", "not watched then"),
])
def test_an_empty_result_says_why(d, command, words, absence, said):
    reply = d.json(command, *words)
    assert (reply["count"], reply["absence"]) == (0, absence)
    assert said in " ".join(d.ctl(command, *words).stdout.split())


def test_related_calls_that_fired_are_named(d):
    assert [row["name"] for row in d.json("latency", "nfs_getattr")["related"]] == ["nfs_fsync", "nfs4_open"]
    assert "nfs_fsync (105)" in d.ctl("latency", "nfs_getattr").stdout


@pytest.mark.parametrize("command", ["latency", "why"])
def test_an_unknown_call_gets_the_nearest_name(d, command):
    result = d.ctl(command, "nfs_fsnyc", check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "did you mean 'nfs_fsync'" in result.stderr
    assert "did you mean" not in d.ctl(command, "zzzzzzzzzzzz", check=False).stderr


@pytest.mark.parametrize("parameters", [
    {}, {"name": "x" * 1000}, {"name": "nfs_fsync", "by": "comm"}, {"name": "nfs_fsync", "by": [1]},
    {"name": "nfs_fsync", "by": ["pid"] * 5}, {"name": "nfs_fsync", "slowest": 10**9},
    {"name": "nfs_fsync", "slower_than_ns": -1},
])
def test_bad_parameters_are_refused(d, parameters):
    with pytest.raises(VarlinkError, match="Invalid"):
        d.call("io.profd.latency.Latency", parameters)


@pytest.mark.parametrize("words", [["latency", "ext4_sync_file", "--slowest", "--by", "comm,dev"],
                                   ["why", "ext4_sync_file"]])
def test_names_stay_text(d, words):
    text = d.ctl(*words).stdout
    assert "\x1b" not in text and r'a b"\x1b[31m<script>\x0a' in text
    assert json.loads(d.ctl(*words, "--json").stdout)["slowest"][0]["comm"].startswith('a b"')
