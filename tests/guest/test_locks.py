"""Planted contention of every type comes back with its lock, type, caller, owner and time."""

import re

import pytest
from guest.contention import QUEUED_SPINLOCKS, contend, load
from harness import TOP
from harness.guest import FOR_EMULATION
from live.storing import away_from_the_hour

# Emulation makes profd look dear, and the governor would start to sample.
CONFIG = "budget = 0\n[cpu]\nenabled = no\n[waits]\nenabled = no\n[latency]\nenabled = no\n" + FOR_EMULATION
ROUNDS, HOLD_US = 3, 60_000
HOLDER = r"lock-holder\[\d+\]"
STATIC = {
    "rwlock_read": ("planted_rwlock", "rwlock-read", ""),
    "rwlock_write": ("planted_rwlock", "rwlock-write", ""),
    "mutex": ("planted_mutex", "mutex", HOLDER),
    "rwsem_read": ("planted_rwsem", "rwsem-read", HOLDER),
    "rwsem_write": ("planted_rwsem", "rwsem-write", HOLDER),
    "readers": ("planted_rwsem", "rwsem-write", r"\[readers\]"),
    "semaphore": ("planted_semaphore", "semaphore", ""),
    "rt_mutex": ("planted_rt_mutex", "rt-mutex", HOLDER),
    "percpu_read": ("planted_percpu", "percpu-rwsem-read", ""),
    "percpu_write": ("planted_percpu", "percpu-rwsem-write", ""),
}


def planted_rows(guest, by="lock,class,type,caller,owner,comm,pid", **options):
    return guest.json("locks", "--by", by, "--caller", "wait_*", "-n", "0", **options)["rows"]


def from_caller(rows, function):
    return [row for row in rows if re.fullmatch(rf"{function}\+0x[0-9a-f]+", row["caller"])]


def check(rows, kind, planted, lock, lock_type, owner):
    found = from_caller(rows, f"wait_for_{kind}")
    assert len(found) == 1, (kind, found or rows)
    row = found[0]
    assert re.fullmatch(lock, row["lock"]), row
    assert re.fullmatch(owner, row["owner"]), row
    assert (row["type"], row["count"]) == (lock_type, ROUNDS), row
    assert (row["comm"], row["pid"]) == ("waiter", planted.pid), row
    assert ROUNDS * HOLD_US * 1000 <= planted.kept_ns <= row["wait_ns"] <= planted.call_ns, (row, planted)
    assert planted.longest_kept_ns <= row["max_ns"] <= planted.longest_call_ns, (row, planted)


@pytest.mark.usually_on("6.12")
def test_each_type_and_each_way_of_naming(guest):
    load(guest)
    guest.start_profd(CONFIG)
    results = contend(guest, *[(kind, ROUNDS, HOLD_US) for kind in STATIC])
    first, second = contend(guest, ("mm", 2, HOLD_US), ("mm", 1, HOLD_US))
    (inode,) = contend(guest, ("inode", ROUNDS, HOLD_US), stdin="/etc/passwd")

    rows = planted_rows(guest)
    print(guest.ctl("locks", "--comm", "waiter").stdout)
    for (kind, expected), planted in zip(STATIC.items(), results):
        check(rows, kind, planted, *expected)
    check(rows, "inode", inode, r"ext4_inode_info\.vfs_inode\.i_rwsem#[0-9a-f]{8}", "rwsem-read",
          HOLDER)

    assert {(row["lock"], row["count"]) for row in from_caller(rows, "wait_for_mm")} == {
        (f"mmap_lock of waiter[{first.pid}]", 2), (f"mmap_lock of waiter[{second.pid}]", 1)}
    by_class = [row for row in planted_rows(guest, "class") if row["class"] == "mmap_lock"]
    assert [row["count"] for row in by_class] == [3]

    # A sleeping lock has its whole stack, which ends at the caller.
    guest.wait_until(lambda: re.search(r"^waiter;.*write;.*;vfs_write_\[k\];.*;wait_for_mutex_\[k\] \d+$",
                                       guest.ctl("dump", "--signal", "locks", "--pid", str(results[2].pid)).stdout, re.M))

    guest.sh("id reader || useradd -G profd reader")
    seen = guest.sh("profctl locks --json -n 0 --by lock,class,caller,owner\n"
                    "profctl dump --signal locks --format json", user="reader").stdout
    # An address has 16 digits. A build id has 40, which may be any.
    assert "planted_mutex" in seen and not re.search(r"(?<![0-9a-f])ffff[0-9a-f]{12}(?![0-9a-f])|\b1844\d{16}\b", seen)


@pytest.mark.usually_on("6.12")
def test_instances_are_bounded_and_keep_their_ids(guest):
    load(guest)
    away_from_the_hour(90)
    guest.start_profd(CONFIG + "[profd]\ninterval = 1h\n[locks]\ninstances = 8\n")
    contend(guest, ("heap", 2, HOLD_US))
    before = {row["lock"] for row in planted_rows(guest, "lock")}
    assert len(before) == 2
    assert all(re.fullmatch(r"kmalloc-96\+0x28#[0-9a-f]{8}", lock) for lock in before), before

    guest.sh("systemctl restart profd")
    contend(guest, ("heap", 2, HOLD_US))
    assert {(row["lock"], row["count"]) for row in planted_rows(guest, "lock")} == {
        (lock, 2) for lock in before}

    (many,) = contend(guest, ("heap", 20, HOLD_US // 2))
    rows = guest.json("locks", "--by", "lock", "--pid", str(many.pid), "--class", "kmalloc-96*")["rows"]
    assert 2 <= len(rows) <= 9 and sum(row["count"] for row in rows) == 20
    assert rows[0]["lock"] == "kmalloc-96+0x28#other"


@pytest.mark.usually_on("6.12")
@pytest.mark.timing
def test_spinlocks_and_an_interrupt_inside_a_mutex_wait(fresh_guest):
    guest = fresh_guest(args=QUEUED_SPINLOCKS)
    load(guest)
    guest.start_profd(CONFIG)
    static, mutex = contend(guest, ("spinlock", ROUNDS, HOLD_US), ("interrupted", ROUNDS, 2 * HOLD_US))
    (dentry,) = contend(guest, ("dentry", ROUNDS, HOLD_US), stdin="/etc/passwd")

    rows = planted_rows(guest, "lock,type,caller,owner,comm,pid,context")
    check(rows, "spinlock", static, "planted_spinlock", "spinlock", "")
    check(rows, "dentry", dentry, r"dentry\.d_lock#[0-9a-f]{8}", "spinlock", "")
    check(rows, "interrupted", mutex, "planted_mutex", "mutex", HOLDER)
    (row,) = from_caller(rows, "wait_in_interrupt")
    assert (row["lock"], row["type"], row["count"]) == ("planted_spinlock", "spinlock", ROUNDS)
    assert (row["comm"], row["context"], row["pid"]) == ("[hardirq]", "hardirq", None)
    assert ROUNDS * HOLD_US * 1000 / 4 < row["wait_ns"] < mutex.call_ns

    # With a debug file the caller is the line that took the lock, not one in spinlock.h.
    guest.sh("install -D -t /usr/lib/debug/lib/modules/$(uname -r) /opt/contend.ko")
    source = (TOP / "tests/guest/modules/contend/contend.c").read_text().splitlines()
    line = source.index("\tspin_lock(&planted_spinlock);") + 1
    (row,) = guest.json("locks", "--caller", "wait_in_interrupt+*")["rows"]
    assert re.fullmatch(rf"wait_in_interrupt \(\S*contend\.c:{line}\)", row["caller"]), row
