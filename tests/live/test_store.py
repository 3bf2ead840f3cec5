"""A running daemon's history: restarts, sudden death, a full disk, damage, limits and snapshots."""

import errno
import json
import os
from datetime import datetime

import pytest
from harness import run, wait_until
from live.storing import BUSY, CPU_ONLY, assert_still_there, closed_so_far, kill_at_random_moments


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
    assert copy["samples"] == saved["samples"] >= samples and copy["rows"] == live["rows"]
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
