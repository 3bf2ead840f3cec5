"""Snapshots, copied state directories, and the stores of released versions."""

import base64
import json
import os
import pwd
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from cli.planted import plant
from harness import VarlinkError, run

STORES = Path(__file__).parent / "stores"
START = 1728000000
QUERIES = [
    ["top"], ["top", "--children"], ["top", "--sort", "pid,comm"], ["callers", "work"],
    ["dump", "--format", "json"], ["latency"], ["latency", "fsync"], ["waits"], ["cgroups"],
]


def window(since, until):
    return ["--since", f"@{START + since}", "--until", f"@{START + until}"]


@pytest.fixture
def history(public_tmp):
    return plant(public_tmp / "state", json.loads((STORES / "planted.json").read_text()))


def fingerprint(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


def samples(profctl, file, *args, **options):
    top = json.loads(profctl("--file", file, "top", "--json", *args, **options).stdout)
    return {row["symbol"]: row["samples"] for row in top["rows"]}


@pytest.mark.sanitize
def test_a_snapshot_answers_as_the_store_does(daemon, profctl, history, public_tmp):
    d, file = daemon("--no-collect", state_dir=history), public_tmp / "x.profd"
    saved = d.json("snapshot", *window(600, 900), "-o", file)
    assert (saved["bytes"], saved["samples"], saved["lost"]) == (file.stat().st_size, 1000, 10)
    for query in QUERIES:
        copy = json.loads(profctl("--file", file, *query, "--json", user="nobody").stdout)
        assert copy == d.json(*query, *window(600, 900)), query


def test_a_window_inside_history_that_damage_took_says_so(profctl, public_tmp):
    state = plant(public_tmp / "state", [{"start": START + at, "cpu": [{"stack": "work"}]} for at in (0, 100)])
    assert "profd was not running" in profctl("--file", state, "top", *window(40, 60)).stdout
    with closing(sqlite3.connect(state / "profd.db")) as db, db:
        db.execute("REPLACE INTO marks VALUES (11, ?)", [(START + 110) * 10**9])  # META_GAPS_NS
    text = profctl("--file", state, "top", *window(40, 60)).stdout
    assert "may be history that was lost" in text and "profd was not running" not in text
    assert "damaged" not in profctl("--file", state, "top", *window(100, 110)).stdout


def test_a_snapshot_holds_its_window_and_nothing_else(profctl, history, public_tmp):
    plant(history, [{"start": START + 95000, "cpu": [{"stack": "secret.so!hidden"}]}])
    file = public_tmp / "x.profd"
    profctl("--file", history, "snapshot", *window(615, 645), "-o", file)
    assert samples(profctl, file, "--since", "@1") == {"work": 150, "vfs_read": 50}
    assert b"secret" in (history / "profd.db").read_bytes() and b"secret" not in file.read_bytes()


def test_a_snapshot_can_be_piped_or_empty(daemon, profctl, history, public_tmp):
    d, file = daemon("--no-collect", state_dir=history), public_tmp / "x.profd"
    file.write_bytes(d.ctl("snapshot", *window(0, 30), "-o", "-", text=False).stdout)
    assert samples(profctl, file) == {"work": 75, "vfs_read": 25}
    assert "empty" in d.ctl("snapshot", *window(-900, -600), "-o", file).stdout
    assert samples(profctl, file) == {}


def test_a_failed_snapshot_leaves_the_old_file(daemon, profctl, history, public_tmp):
    d, file = daemon("--no-collect", state_dir=history), public_tmp / "out" / "x.profd"
    result = d.ctl("snapshot", "-o", file, check=False)
    assert result.returncode == 1 and f"cannot write {file}" in result.stderr
    assert d.ctl("snapshot", check=False).returncode == 2
    file.parent.mkdir()
    file.write_text("old")
    d.stop()
    assert d.ctl("snapshot", "-o", file, check=False).returncode == 1
    assert os.listdir(file.parent) == ["x.profd"] and file.read_text() == "old"


def test_a_member_of_the_group_writes_the_snapshot_with_their_own_rights(daemon, history, public_tmp):
    d = daemon("--no-collect", state_dir=history, config="group = users\n")
    member, own = {"user": "nobody", "groups": ["users"]}, public_tmp / "own"
    own.mkdir()
    shutil.chown(own, "nobody")
    d.ctl("snapshot", "-o", own / "x.profd", **member)
    assert (own / "x.profd").stat().st_uid == pwd.getpwnam("nobody").pw_uid
    assert d.ctl("snapshot", "-o", history / "x.profd", check=False, **member).returncode == 1
    assert os.listdir(history) == ["profd.db"]


def test_the_method_streams_and_takes_no_filter(daemon, history):
    d, method = daemon("--no-collect", state_dir=history), "io.profd.store.Snapshot"
    *pieces, last = d.call(method, {"query": {"since_ns": 0}}, more=True)
    data = b"".join(base64.b64decode(piece["data"], validate=True) for piece in pieces)
    assert len(pieces) > 1 and len(data) == last["bytes"] and data.startswith(b"SQLite format 3")
    for parameters, more in [({}, False), ({"query": {"comm": "app"}}, True)]:
        with pytest.raises(VarlinkError, match="Invalid"):
            d.call(method, parameters, more=more)


def test_a_copied_directory_is_served_with_its_log_and_left_alone(daemon, history, public_tmp):
    copy = public_tmp / "a copy?#%41"
    with closing(sqlite3.connect(history / "profd.db")) as holder:
        holder.execute("SELECT * FROM marks").fetchall()  # While it is open, the log stays.
        plant(history, [{"start": START + 95000, "cpu": [{"stack": "only_in_the_log"}]}])
        run(["cp", "-r", history, copy])
    assert (copy / "profd.db-wal").stat().st_size > 0
    run(["chmod", "-R", "a=rX", copy])
    before = fingerprint(copy)
    for user in ("nobody", None):
        d = daemon.prepare("--no-collect", state_dir=copy, user=user)
        d.dir.chmod(0o777)
        d.start()
        assert d.json("top")["rows"][0]["symbol"] == "only_in_the_log"
        d.stop()
    assert fingerprint(copy) == before


def released_stores():
    return sorted(STORES.glob("v*.db.zst"))


def unpack(packed, state):
    state.mkdir()
    run(["zstd", "-dq", packed, "-o", state / "profd.db"])
    return state


LABELS = ("pid comm thread uid cgroup unit container run context cpu during during_buckets probe error fields "
          "state cause idle lock class type caller owner").split()
ACCOUNTS = ("cpu_ns user_ns kernel_ns throttled_ns cpu_pressure_ns io_pressure_ns memory_pressure_ns "
            "memory_bytes cache_bytes traffic_bytes local_traffic_bytes").split()


def check_every_field(profctl, store):
    """The last planted interval has a different number in each label and field."""
    def ask(*query):
        return json.loads(profctl("--file", store, *query, *window(90000, 90010), "--json").stdout)

    assert ask("top", *(f"--label={key}={n}" for n, key in enumerate(LABELS, 1)))["samples"] == 1
    every, = (row for row in ask("cgroups")["rows"] if row["cgroup"] == "/every")
    assert [every[key] for key in ACCOUNTS] == list(range(1, 12))
    read = ask("latency", "read")
    call, = read["slowest"]
    for split in read, call:
        assert [split[key] for key in ("on_cpu_ns", "run_queue_ns", "blocked_ns")] == [10, 20, 40]
    assert (call["tid"], call["result"], call["fields"], call["frames"]) == (9, -5, {"fd": "3"}, ["main", "read"])
    assert call["time"].startswith("2024-10-05T01:00:02")
    changes = ask("diff", "--shift", "1d", "-n", "0")["rows"]
    assert {row["name"]: row["value"] for row in changes if row["kind"] in ("steal", "swap", "pressure")} == {
        "taken by the hypervisor": 0.4, "in": 500, "out": 600, "cpu": 0.7, "io": 0.8, "memory": 0.9}


def check_planted(profctl, store):
    whole = ["--since", "@1", "--json"]

    def ask(*query):
        return json.loads(profctl("--file", store, *query, *whole).stdout)

    assert samples(profctl, store, *whole[:2]) == {"work": 9750, "vfs_read": 3250, "rest": 1}
    assert ask("top")["lost"] == 130
    assert ask("cgroups")["rows"][0]["cpu_ns"] == 130 * 10**9
    fsync = ask("latency", "fsync")
    assert (fsync["count"], fsync["slowest"][0]["duration_ns"]) == (260, 5000000)
    assert ask("top", "--signal", "waits")["total_ns"] == 130 * 2000000
    assert ask("top", "--signal", "locks")["total_ns"] == 130 * 8000
    assert profctl("--file", store, "dump", *window(3000, 3030)).stdout.splitlines() == [
        "app;main;work 75", "dd;[truncated];[libx.so+0x1234];vfs_read_[k] 25"]


@pytest.mark.parametrize("packed", [*released_stores(), STORES / "other-build.db.zst"], ids=lambda path: path.name)
def test_the_store_of_another_version_is_read_copied_and_continued(profctl, public_tmp, packed):
    """docs/internals/store.md says how each was made."""
    state, snapshot = unpack(packed, public_tmp / "state"), public_tmp / "x.profd"
    before = fingerprint(state)
    profctl("--file", state, "snapshot", "--since", "@1", "-o", snapshot)
    for store in state, snapshot:
        check_planted(profctl, store)
        check_every_field(profctl, store)
    assert fingerprint(state) == before
    plant(state, [{"start": START + 95000}])
    assert os.listdir(state) == ["profd.db"]
    check_planted(profctl, state)
    plant(state, [{"start": START + 200000}], roll_up=True)
    check_planted(profctl, state)
    check_every_field(profctl, state)


def test_this_version_has_a_committed_store(daemon, history):
    version = daemon("--no-collect", state_dir=history).json("status")["store"]["version"]
    assert [path.name for path in released_stores()] == sorted(
        f"v{number}.db.zst" for number in range(1, version + 1)), "see docs/internals/store.md"


def test_status_says_how_far_each_level_reaches(daemon, tmp_path):
    start = (int(time.time()) // 86400 - 2) * 86400
    state = plant(tmp_path / "state", [{"start": start, "duration": 600, "repeat": 150}], roll_up=True)
    status = daemon("--no-collect", state_dir=state).json("status")
    assert status["store_bytes"] == (state / "profd.db").stat().st_size
    assert [(level["name"], level["since_ns"], (level["until_ns"] - level["since_ns"]) // 10**9)
            for level in status["store"]["levels"]] == [
        (name, start * 10**9, seconds) for name, seconds in
        [("raw", 90000), ("minute", 89400), ("10 minutes", 89400), ("hour", 86400), ("day", 86400)]]
