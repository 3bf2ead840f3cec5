"""profctl ps, and --under, on planted history."""
import json
import time

import pytest

from cli.planted import plant

S, MS, MB = 10**9, 10**6, 1 << 20


def process(pid, command, parent_pid=0, **fields):
    return {"pid": pid, "command": command, "comm": command.split()[0], "parent_pid": parent_pid, **fields}


def sample(pid, ppid, function):
    return {"pid": pid, "ppid": ppid, "stack": function, "count": 10}


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    cron = process(10, "cron", at=-500, cpu_ns=MS, threads=1, anon_bytes=MB)
    first = {"start": -60, "processes": [
        cron,
        process(20, "bash backup.sh", 10, at=1, lifetime_ns=5 * S, cpu_ns=10 * MS, exits=1, forks=902),
        process(21, "gzip", 20, at=2, lifetime_ns=S, cpu_ns=S, exits=1, written_bytes=50 * MB, status=9, failures=1),
        {"command": "date", "parent_pid": 20, "at": 2, "cpu_ns": 900 * MS, "exits": 900},
        process(22, "sh", 20, at=3, ancestor_pid=10, serial=1, cpu_ns=MS, peak_rss_bytes=90 * MB, anon_bytes=80 * MB)],
        "cpu": [sample(21, 20, "deflate"), sample(999, 20, "summed"), sample(10, 1, "tick")]}
    # The orphan has run another program, and a stranger has taken the pid of gzip.
    second = {"processes": [
        cron, process(22, "uploader", 20, at=-7, ancestor_pid=10, serial=1, cpu_ns=3 * S, anon_bytes=7 * MB, threads=2),
        process(21, "stranger", 10, at=1, serial=2, cpu_ns=2 * MS)],
        "cpu": [sample(22, 10, "upload"), sample(21, 10, "strange")]}
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("state"), [first, second]))


def columns(d, keys, *args):
    return [tuple(row[key] for key in keys.split()) for row in d.json("ps", *args)["rows"]]


@pytest.mark.sanitize
def test_a_process_is_one_row_with_its_sums_its_peak_and_its_last_name_and_size(d):
    assert columns(d, "command cpu_ns peak_rss_bytes rss_bytes", "--pid", "22") == [("uploader", 3001 * MS, 90 * MB, 7 * MB)]
    assert columns(d, "command exit signal", "--pid", "21") == [("gzip", 137, "SIGKILL"), ("stranger", None, None)]


@pytest.mark.sanitize
def test_a_tree_puts_each_process_under_the_one_that_started_it(d):
    assert columns(d, "depth command descendants", "--tree") == [
        (0, "cron", 904), (1, "bash backup.sh", 902), (2, "uploader", 0), (2, "gzip", 0), (2, "date", 0), (1, "stranger", 0)]
    assert columns(d, "command", "--tree", "--sort", "written", "--comm", "gzip") == [("gzip",)]
    assert "    900 x date" in d.ctl("ps", "--tree").stdout


def test_by_command_a_script_has_its_short_children_and_cron_has_no_script(d):
    assert columns(d, "command count cpu_ns", "--by", "command") == [
        ("uploader", 1, 3001 * MS), ("bash backup.sh", 1, 1910 * MS), ("gzip", 1, S), ("date", 900, 900 * MS),
        ("cron", 1, 2 * MS), ("stranger", 1, 2 * MS)]


@pytest.mark.parametrize("order, first", [("memory", "uploader"), ("written", "gzip"), ("forks", "bash backup.sh"),
                                          ("count", "date"), ("failures", "gzip"), ("start", "stranger"), ("pid", "cron")])
def test_each_order_puts_its_own_row_first(d, order, first):
    assert columns(d, "command", "--sort", order)[0] == (first,)


@pytest.mark.sanitize
def test_under_takes_orphans_and_summed_processes_but_not_a_reused_pid(d):
    assert {row["symbol"] for row in d.json("top", "--under", "20")["rows"]} == {"deflate", "summed", "upload"}
    assert {name for name, in columns(d, "command", "--under", "20")} == {"bash backup.sh", "gzip", "date", "uploader"}
    assert d.json("top", "--under", "10")["samples"] == 50


@pytest.mark.parametrize("args, words", [(["--under", "0"], "one pid"), (["--tree", "--by", "unit"], "leave out"),
                                         (["--thread", "x"], "whole processes")])
def test_what_has_no_meaning_is_refused(d, args, words):
    result = d.ctl("ps", *args, check=False)
    assert result.returncode == 2 and words in result.stderr


def test_diff_ranks_a_command_that_began_to_fork_and_to_write(daemon, tmp_path):
    quiet = process(7, "bash sync.sh", at=-9000, forks=2, written_bytes=MB)
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [
        {"start": -1200, "repeat": 3, "processes": [quiet]},
        {"start": -60, "repeat": 3, "processes": [{**quiet, "forks": 5000, "written_bytes": 900 * MB}]}]))
    assert [(row["kind"], row["name"], round(row["value"])) for row in d.json("diff")["rows"]] == \
        [("forks", "bash sync.sh", 500), ("writes", "bash sync.sh", 90 * MB)]
    assert "started by bash sync.sh" in d.ctl("diff").stdout


def test_totals_and_the_heavy_processes_survive_roll_ups_and_snapshots(daemon, profctl, tmp_path):
    start = (int(time.time()) // 3600 - 5) * 3600
    intervals = [{"start": start + 60 * minute, "duration": 60, "processes": [
        process(5, "make", at=-60 * minute - 1, cpu_ns=MS), process(100 + minute, "ld", 5, cpu_ns=S, exits=1, lifetime_ns=S),
        *[process(1000 * (minute + 1) + i, "cc", 5, cpu_ns=MS, exits=1, lifetime_ns=MS) for i in range(500)]]} for minute in range(10)]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [*intervals, {"start": -20}], roll_up=True))
    d.ctl("snapshot", "--since", "2d", "-o", tmp_path / "copy")
    for reply in d.json("ps", "--since", "2d", "-n", "0"), profctl("ps", "--file", tmp_path / "copy", "--since", "2d", "-n", "0", "--json"):
        reply = reply if isinstance(reply, dict) else json.loads(reply.stdout)
        assert (reply["all"]["count"], reply["all"]["cpu_ns"]) == (5011, 15010 * MS)
        assert [row["command"] for row in reply["rows"][:11]].count("ld") == 10
    assert d.json("ps", "--since", "2d")["summed"] > 2900
