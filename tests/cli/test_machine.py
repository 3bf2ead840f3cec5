"""profctl machine and profctl events on planted history, and their marks on other commands."""

import json
import os
import sqlite3

import pytest
from cli.planted import plant
from harness import require, run

S, MS, MB, GB = 10**9, 10**6, 2**20, 2**30
START = 1_700_000_400  # A multiple of ten minutes.
SHOP = {"cgroup": "/system.slice/shop.service", "unit": "shop.service"}
BACKUP = {"cgroup": "/system.slice/backup.service", "unit": "backup.service"}
SECRET = "WARNING: CPU: 1 PID: 7 at ffffffff81234567"


def machine(busy, available, retransmits):
    return {"busy_ns": busy * S, "user_ns": busy * S, "idle_ns": (19 - busy) * S, "steal_ns": S,
            "memory_total_bytes": 8 * GB, "memory_available_bytes": available * GB,
            "memory_peak_bytes": (8 - available) * GB, "tcp_sent_segments": 9000, "tcp_retransmits": retransmits}


def disk(writes, each_ms):
    return [{"name": "vda", "writes": writes, "written_bytes": writes * MB, "write_ns": writes * each_ms * MS,
             "busy_ns": writes * MS}]


def root(percent):
    return [{"name": "/", "detail": "/dev/vda1", "used_bytes": percent * GB,
             "available_bytes": (100 - percent) * GB, "full_ppm": percent * 10**4}]


CPU = [{"comm": "shop", **SHOP, "stack": "main;serve", "count": 100}]
QUIET = {"cpu": CPU, "machine": machine(2, 6, 0), "disks": disk(100, 1), "filesystems": root(40)}
BUSY = {"cpu": CPU, "machine": machine(18, 1, 1000), "disks": disk(900, 51), "filesystems": root(99),
        "interfaces": [{"name": "eth0", "received_bytes": 100 * MB, "received_packets": 10, "receive_drops": 200}]}
EVENTS = [
    {"kind": "mark", "at": 0.5, "detail": "deployed \x1b[2Jv2"},
    {"kind": "oom-kill", "at": 1, "pid": 7, "comm": "shop", **SHOP, "detail": SHOP["cgroup"],
     "rss_bytes": 500 * MB, "limit_bytes": 512 * MB},
    {"kind": "crash", "at": 2, "pid": 8, "comm": "python3", "detail": "SIGABRT",
     "stack": "main;python:/app/cart.py!Cart.total@12;python=python3!os_abort;libc.so.6!abort"},
    {"kind": "kernel-warning", "at": 3, "detail": "a warning"},
    *({"kind": kind, "at": 4 + turn + late, **SHOP, "detail": detail} for turn in range(4)
      for kind, late, detail in (("unit-stop", 0, "exit status 1"), ("unit-start", 0.1, ""))),
]
TIMER = [{"kind": "unit-start", "at": 1, **BACKUP}, {"kind": "unit-stop", "at": 2, **BACKUP}]
STORY = [
    {"start": START, "repeat": 30, **QUIET, "events": TIMER},
    {**BUSY, "events": EVENTS, "kernel_log": [{"at": 3, "text": SECRET}],
     "memory": [{"pid": 7, "comm": "shop", **SHOP, "stack": "main;fill_cache", "value": 400 * MB, "count": 400}]},
    {"repeat": 29, **BUSY},
]
WHOLE = ("--since", f"@{START}", "--until", f"@{START + 600}")


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("state"), STORY))


def figures(reply):
    return {(row["group"], row["device"], row["name"]): row for row in reply["series"]}


def check_figures(reply):
    found = figures(reply)
    assert found["cpu", "", "busy"]["value"] == 50 and found["cpu", "", "steal"]["value"] == 5
    assert found["memory", "", "available"]["value"] == GB
    assert found["disk", "vda", "written"]["value"] == 50 * MB
    # The mean of all requests, not of the two halves.
    assert found["disk", "vda", "write_latency"]["value"] == 46 * MS
    assert found["filesystem", "/", "full"]["value"] == 99
    # The interface has no rows while it is idle.
    assert found["network", "eth0", "drops"]["value"] == 10
    assert found["network", "", "tcp_retransmits"]["value"] == 50
    return found


def test_figures_are_rates_shares_and_levels_over_time(d):
    reply = d.json("machine", *WHOLE, "--step", "5m")
    found = check_figures(reply)
    assert len(reply["times"]) == 2
    assert found["cpu", "", "busy"]["values"] == [10, 90] and found["cpu", "", "busy"]["peak"] == 90
    assert found["memory", "", "used"]["values"] == [25, 87.5]
    assert found["network", "eth0", "received"]["values"] == [0, 10 * MB]
    assert found["network", "", "tcp_retransmit_share"]["values"] == [0, 10]


def test_what_the_kernel_did_not_tell_is_left_out(d):
    found = figures(d.json("machine", *WHOLE))
    assert not {("cpu", "", "frequency"), ("cpu", "", "thermal_throttles"), ("disk", "vda", "read_latency")} & set(found)


def test_the_overview_has_charts_and_a_group_has_tables(d):
    lines = [line.split() for line in d.ctl("machine", *WHOLE, "--step", "1m").stdout.splitlines()]
    assert ["busy", "50.0%", "90.0%", ".....@@@@@"] in lines
    assert ["drops", "10/s", "20/s", "_____@@@@@"] in lines
    table = d.ctl("machine", "filesystem", "--table", *WHOLE, "--step", "5m").stdout
    assert "40.0%  40.0 GB" in table and "99.0%  99.0 GB" in table and "vda " not in table
    assert "choose cpu" in d.ctl("machine", "disks", check=False).stderr


def test_events_come_gravest_first_with_their_evidence(d):
    rows = d.json("events", *WHOLE)["rows"]
    assert [row["kind"] for row in rows] == ["oom-kill", "restart-loop", "crash", "kernel-warning", "mark",
                                             "unit-stop", "unit-start"]
    kill, loop, crash, _, mark, _, timer = rows
    assert kill["summary"] == ("shop (7) in shop.service, holding 500 MB, was killed: "
                               "/system.slice/shop.service reached its memory limit of 512 MB")
    assert kill["frames"] == ["main", "fill_cache"] and kill["grew"][0]["grown_bytes"] == 400 * MB
    assert loop["count"] == 4 and "shop.service keeps failing with exit status 1" in loop["summary"]
    assert crash["summary"] == "python3 (8) crashed with SIGABRT in Cart.total" and "os_abort" not in crash["frames"]
    assert mark["summary"] == "deployed \\x1b[2Jv2"
    assert timer["count"] == 30 and timer["unit"] == "backup.service"


def test_events_are_chosen_by_kind_unit_and_exact_time(d):
    def kinds(*words):
        return {row["kind"] for row in d.json("events", *words)["rows"]}

    assert kinds(*WHOLE, "--kind", "crash,mark") == {"crash", "mark"}
    assert kinds(*WHOLE, "--unit", "shop") == {"oom-kill", "restart-loop", "mark", "kernel-warning"}
    assert kinds("--since", f"@{START + 302}", "--until", f"@{START + 303}") == {"crash", "kernel-warning"}
    assert len(kinds()) == 7


def test_a_timeline_marks_events_under_their_step(d):
    lines = d.ctl("timeline", *WHOLE, "--step", "1m").stdout.splitlines()
    at = next(i for i, line in enumerate(lines) if "oom-kill: shop (7)" in line)
    assert sum("#" in line for line in lines[:at]) == 6
    assert "!" in next(line for line in d.ctl("timeline", *WHOLE, "--heat").stdout.splitlines() if "+" in line and "--" in line)


def test_diff_ranks_the_figures_that_changed(d):
    rows = d.json("diff", "--since", f"@{START + 300}", "--until", f"@{START + 600}")["rows"]
    changed = {(row["device"], row["figure"]): (row["base"], row["value"]) for row in rows if row["kind"] == "machine"}
    assert changed[("vda", "write_latency")] == (MS, 51 * MS) and changed[("eth0", "drops")] == (0, 20)
    assert changed[("/", "full")] == (40, 99) and ("", "tcp_retransmits") in changed
    same = d.json("diff", "--since", f"@{START + 150}", "--until", f"@{START + 300}")["rows"]
    assert not [row for row in same if row["kind"] == "machine"]


def test_all_of_it_survives_roll_ups(daemon, tmp_path):
    state = plant(tmp_path / "state", [*STORY, {"start": START + 3 * 3600, **QUIET}], roll_up=True)
    with sqlite3.connect(state / "profd.db") as db:
        db.execute("DELETE FROM intervals WHERE level < 2 AND end_ns <= ?", [(START + 600) * S])
    d = daemon("--no-collect", state_dir=state)
    check_figures(d.json("machine", *WHOLE))
    rows = d.json("events", *WHOLE)["rows"]
    assert [row["count"] for row in rows] == [1, 4, 1, 1, 1, 30, 30] and "Cart.total" in rows[2]["frames"]


def test_a_storm_of_crashes_does_not_push_a_rare_event_out_of_a_roll_up(daemon, tmp_path):
    storm = [{"events": [{"kind": "crash", "at": i / 50, "pid": 1000 + 400 * turn + i, "comm": "fuzzer",
                          "detail": "SIGSEGV", "stack": "main;parse"} for i in range(400)]} for turn in range(30)]
    state = plant(tmp_path / "state", [{"start": START}, *storm, {"events": [EVENTS[1]]},
                                       {"start": START + 3 * 3600}], roll_up=True)
    with sqlite3.connect(state / "profd.db") as db:
        db.execute("DELETE FROM intervals WHERE level < 2 AND end_ns <= ?", [(START + 600) * S])
    rows = daemon("--no-collect", state_dir=state).json("events", *WHOLE)["rows"]
    assert [(row["kind"], row["count"], row["comm"]) for row in rows] == [("oom-kill", 1, "shop"), ("crash", 12000, "fuzzer")]


def test_only_root_gets_the_kernels_words_in_answers_and_snapshots(daemon, profctl, public_tmp):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    member = {"user": "nobody", "groups": ["users"]}
    d = daemon("--no-collect", state_dir=plant(public_tmp / "state", STORY), config="group = users\n")
    (folder := public_tmp / "out").mkdir()
    folder.chmod(0o777)
    for name, who, log in (("root", {}, [SECRET]), ("member", member, [])):
        snapshot = folder / name
        d.ctl("snapshot", *WHOLE, "-o", snapshot, **who)
        for text in (d.ctl("events", *WHOLE, "--json", **who).stdout, profctl("events", "--file", snapshot, "--json").stdout):
            assert [row["log"] for row in json.loads(text)["rows"] if row["kind"] == "kernel-warning"] == [log]
        with sqlite3.connect(snapshot) as db:
            blobs = b"".join(data for data, in db.execute("SELECT data FROM blobs"))
        assert (SECRET.encode() in run([require("zstd"), "-d"], input=blobs, text=False).stdout) == bool(log)
        check_figures(json.loads(profctl("machine", "--file", snapshot, "--json").stdout))
