"""A running daemon's history: restarts, sudden death, a full disk, damage, limits and snapshots."""

import errno
import json
import os
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest
from harness import run, wait_until
from live.storing import BUSY, CPU_ONLY, assert_still_there, closed_so_far, kill_at_random_moments, stored_until


def busy_daemon(daemon, **options):
    d = daemon("--interval", "200ms", config=CPU_ONLY, **options)
    d.spawn(BUSY)
    wait_until(lambda: closed_so_far(d)[1] > 10, timeout=30)
    return d


@pytest.mark.sanitize
def test_history_survives_a_restart_and_a_snapshot_has_it_all(daemon, profctl, public_tmp):
    d, file = busy_daemon(daemon), public_tmp / "x.profd"
    window, samples = closed_so_far(d)
    d.restart()
    assert_still_there(d, window, samples)
    saved = d.json("snapshot", "-o", file)
    copy = json.loads(profctl("--file", file, "top", "--json", "-n", "0", user="nobody").stdout)
    live = d.json("top", "-n", "0", "--until", saved["until"])
    assert copy["samples"] == saved["samples"] >= samples
    # Rows of exactly equal weight come in the order in which they were read.
    assert [row["self_ns"] for row in copy["rows"]] == [row["self_ns"] for row in live["rows"]]
    assert sorted(copy["rows"], key=json.dumps) == sorted(live["rows"], key=json.dumps)
    assert not list(d.state_dir.glob("profd.db-??????"))


def test_kill_9_loses_no_closed_interval(daemon):
    kill_at_random_moments(daemon, 4)


@pytest.fixture
def small_disk(public_tmp):
    disk = public_tmp / "disk"
    disk.mkdir()
    run(["mount", "-t", "tmpfs", "-o", "size=24M", "tmpfs", disk])
    yield disk
    run(["umount", "--lazy", disk])


def fill(disk):
    with pytest.raises(OSError) as full, open(disk / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    assert full.value.errno == errno.ENOSPC


def test_a_full_disk_is_reported_and_nothing_is_lost(small_disk, daemon):
    d = busy_daemon(daemon, state_dir=small_disk / "state")
    window, samples = closed_so_far(d)
    wait_until(lambda: fill(small_disk) or "disk is full" in d.json("status")["write_error"], timeout=30)
    assert_still_there(d, window, samples)
    assert "disk is full" in d.ctl("top").stdout
    assert "free on the daemon's disk" in d.ctl("snapshot", "-o", "/dev/null", check=False).stderr

    os.unlink(small_disk / "filler")
    wait_until(lambda: d.json("status")["write_error"] == "", timeout=30)
    top = d.json("top", *closed_so_far(d)[0])
    assert top["samples"] > samples
    assert set(top["losses"]) <= {"dropped by the kernel"}  # Those never reached the daemon.
    span = datetime.fromisoformat(top["until"]) - datetime.fromisoformat(top["since"])
    assert top["observed_ns"] / 1e9 == pytest.approx(span.total_seconds(), abs=0.1), "history has a gap"
    assert not list(d.state_dir.glob("*damaged*"))


@pytest.mark.parametrize("history", [False, True])
def test_it_starts_on_a_full_disk_and_writes_once_there_is_room(small_disk, daemon, history):
    d = daemon.prepare("--interval", "200ms", config=CPU_ONLY, state_dir=small_disk / "state")
    if history:
        d.start().stop()
    fill(small_disk)
    d.start()
    d.spawn(BUSY)
    assert "disk is full" in d.log
    os.unlink(small_disk / "filler")
    wait_until(lambda: d.json("status")["store"].get("until_ns") and closed_so_far(d)[1], timeout=30)
    assert not list(d.state_dir.glob("*damaged*"))


def test_a_damaged_store_is_set_aside_and_collection_goes_on(daemon):
    d = busy_daemon(daemon)
    d.stop()
    database = d.state_dir / "profd.db"
    damaged = database.read_bytes()[:4096].ljust(database.stat().st_size, b"x")
    database.write_bytes(damaged)
    d.start()
    wait_until(lambda: closed_so_far(d)[1] > 0, timeout=30)
    aside, = d.state_dir.glob("profd.db.damaged-*-1")
    assert aside.read_bytes() == damaged
    assert str(aside) in d.log and str(aside) in d.ctl("status").stdout


def damage_page(state_dir, number):
    with open(state_dir / "profd.db", "r+b") as file:
        file.seek(4096 * (number - 1))
        file.write(b"x" * 4096)


def has_recovered(d):
    return "recovered" in d.log and not (d.state_dir / "profd.db.salvage").is_symlink()


def test_a_salvage_waits_for_room_on_the_disk_while_collection_goes_on(small_disk, daemon):
    d = busy_daemon(daemon, state_dir=small_disk / "state")
    window, samples = closed_so_far(d)
    d.stop()
    damage_page(d.state_dir, 1)
    fill(small_disk)
    os.truncate(small_disk / "filler", (small_disk / "filler").stat().st_size - 3 * 2**20)
    d.start()
    wait_until(lambda: "free on the disk" in d.log and closed_so_far(d)[1] > 0, timeout=30)
    assert "until profd has recovered it" in d.ctl("top").stdout
    os.unlink(small_disk / "filler")
    wait_until(lambda: has_recovered(d), timeout=30)
    assert_still_there(d, window, samples)


def test_damage_that_a_query_meets_is_repaired_without_waiting_for_a_write(daemon):
    d = busy_daemon(daemon)
    window, samples = closed_so_far(d)
    d.stop()
    d.config.write_text("write_interval = 1h\n" + CPU_ONLY)
    started_ns = time.time_ns()
    d.start()
    # The first interval is written at once, and that write must not be what meets the damage.
    wait_until(lambda: stored_until(d) > started_ns, timeout=30)
    with closing(sqlite3.connect(d.state_dir / "profd.db")) as db:
        db.execute("INSERT INTO marks VALUES (-1, 0)")
        db.commit()
    assert "is damaged" in d.ctl("top", check=False).stderr
    wait_until(lambda: d.ctl("top", check=False).returncode == 0 and has_recovered(d), timeout=30)
    assert_still_there(d, window, samples)


def test_a_second_daemon_on_the_store_is_refused(daemon):
    d = busy_daemon(daemon)
    second = daemon.once(state_dir=d.state_dir)
    assert second.returncode == 1 and "another profd is using the store" in second.stderr
    assert closed_so_far(d)[1] > 10


def test_a_reload_shortens_the_retention(daemon):
    d = busy_daemon(daemon)
    oldest = d.json("status")["store"]["since_ns"]
    d.reload("retention = 1s\n" + CPU_ONLY)
    wait_until(lambda: d.json("status")["store"]["since_ns"] > oldest, timeout=30)
