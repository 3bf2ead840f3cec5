"""A snapshot is untrusted: whatever is in it, there is an answer or one clear line, and soon."""

import os
import random
import sqlite3
import struct
from contextlib import closing

import pytest
from cli.planted import plant

FLAT, DEEP, PAGE = 64, 65, 1 << 24 | 1  # The ids of the first interval's CPU blobs, and of its names.
BLOCK = 128 * 1024


def numbers(*values):
    out = bytearray()
    for value in values:
        while value >= 0x80:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def zstd(*pieces, size=None):
    """A frame of literal bytes, and of runs given as (byte, length)."""
    blocks = []
    for piece in pieces:
        length = piece[1] if isinstance(piece, tuple) else len(piece)
        for at in range(0, length, BLOCK):
            part = min(BLOCK, length - at)
            blocks.append((1, part, bytes(piece[:1])) if isinstance(piece, tuple)
                          else (0, part, piece[at:at + part]))
    frame = b"\x28\xb5\x2f\xfd\xe0" + struct.pack("<Q", size or sum(block[1] for block in blocks))
    for index, (kind, length, data) in enumerate(blocks, 1):
        frame += (length << 3 | kind << 1 | (index == len(blocks))).to_bytes(3, "little") + data
    return frame


def flat(obj=1, function=1, run=1, label=(1, 1, ord("a")), leaf=1):
    """One sample of one function, in a process called "a"."""
    return zstd(numbers(1, 2 * obj, 2 * function, 0, 0, 0, 5, 1, 1, run, 2, *label, leaf, 1, 10**7, 0, 0))


def deep(nodes=1, joint=0, length=1, site=0):
    lengths = numbers(length)
    return zstd(numbers(1, 2, 2, 0, nodes, *[site] * nodes, 1, joint, len(lengths)), lengths, numbers(1, 0))


def many_rows(count):
    """A few hundred bytes that are a sound table of `count` empty rows."""
    return zstd(numbers(0, 0, 0, 5, count, 1, count, 0), (0, 4 * count + 1))


def set_blob(blob_id, data, table="blobs"):
    return f"REPLACE INTO {table} VALUES ({blob_id}, x'{data.hex()}');"


SOUND = set_blob(FLAT, flat()) + set_blob(DEEP, deep())
REDEFINE = "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET "
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, i FROM n"

HARMS = {
    "another application": "PRAGMA application_id = 7",
    "negative version": "PRAGMA user_version = -1",
    "missing table": "DROP TABLE names",
    "endless view": f"DROP TABLE marks; CREATE VIEW marks (id, value) AS {ENDLESS}",
    "trigger": "CREATE TRIGGER t AFTER INSERT ON marks BEGIN SELECT 1; END",
    "generated column": "ALTER TABLE blobs ADD x AS (zeroblob(999999999))",
    "virtual table": REDEFINE + "sql = 'CREATE VIRTUAL TABLE names USING fts5(id)' WHERE name = 'names'",
    "unparsable schema": REDEFINE + "sql = 'CREATE TABLE (' WHERE name = 'names'",
    "root page out of range": REDEFINE + "rootpage = 9999 WHERE name = 'blobs'",
    "huge clock": "REPLACE INTO marks VALUES (2, 9223372036854775807)",
    "backward interval": "UPDATE intervals SET start_ns = end_ns + 1",
    "endless interval": "UPDATE intervals SET end_ns = 9223372036854775807 WHERE id = (SELECT max(id) FROM intervals)",
    "overlapping intervals": "UPDATE intervals SET start_ns = 5",
    "huge id": "UPDATE intervals SET id = 9223372036854775807",
    "negative duration": "UPDATE intervals SET duration_ns = -1",
    "unknown format": "UPDATE intervals SET format = 7",
    "missing blob": f"DELETE FROM blobs WHERE id = {DEEP}",
    "text for a blob": "UPDATE blobs SET data = 'text'",
    "empty blob": "UPDATE blobs SET data = x''",
    "missing object": "DELETE FROM objects",
    "unknown kind of object": "UPDATE objects SET kind = 99",
    "a billion functions": "UPDATE objects SET functions = 1000000000",
    "missing names": "DELETE FROM names",
    "name past its page": set_blob(PAGE, zstd(numbers(0, 99, 65)), "names"),
    "late name out of range": set_blob(FLAT, flat(function=0)) + set_blob(PAGE - 1, zstd(numbers(1, 0, 9, 77)), "names"),
    "object out of range": set_blob(FLAT, flat(obj=9)),
    "function out of range": set_blob(FLAT, flat(function=9)),
    "leaf out of range": set_blob(FLAT, flat(leaf=9)),
    "string out of range": set_blob(FLAT, flat(label=(9,))),
    "run past the rows": set_blob(FLAT, flat(run=9)),
    "caller out of range": set_blob(DEEP, deep(site=9)),
    "caller that calls itself": set_blob(DEEP, deep(joint=1)),
    "branch past the nodes": set_blob(DEEP, deep(length=9)),
    "stack too deep": set_blob(DEEP, deep(nodes=5000, length=5000)),
    "size that lies": set_blob(FLAT, zstd((0, 10**6), size=100)),
    "gigabyte of zeros": set_blob(FLAT, zstd((0, 1 << 30))),
    "millions of rows": set_blob(FLAT, many_rows(15 * 10**6)),
}


@pytest.fixture
def snapshot(public_tmp):
    state = plant(public_tmp / "state", [{"start": -60, "repeat": 2, "cpu": [{"stack": "work"}]}])
    file = (state / "profd.db").rename(public_tmp / "x.profd")
    edit(file, "PRAGMA journal_mode = DELETE;" + SOUND)
    return file


def edit(file, script):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(script)


def assert_refused(result, *reasons):
    assert result.returncode == 1 and result.stderr.count("\n") == 1, result
    assert any(reason in result.stderr for reason in reasons), result.stderr


def test_the_handmade_blobs_are_sound_before_they_are_harmed(profctl, snapshot):
    assert "a;work;work 1\n" in profctl("--file", snapshot, "dump").stdout


@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_snapshot_is_refused(profctl, snapshot, harm):
    edit(snapshot, HARMS[harm])
    result = profctl("--file", snapshot, "dump", check=False, timeout=30)
    assert_refused(result, "is damaged, or is not a profd store", "unpacks to far more")


def test_many_small_bombs_are_refused_together(profctl, snapshot):
    edit(snapshot, "DELETE FROM intervals; DELETE FROM blobs;" + "".join(
        f"INSERT INTO intervals VALUES (0, {i + 1}, {i}, 1, {i}, 0, 1, 1, 0, 0, 0, 0);"
        + set_blob(64 * i, many_rows(10**6)) for i in range(1, 200)))
    assert_refused(profctl("--file", snapshot, "top", check=False, timeout=60), "unpacks to far more")


def test_a_page_that_is_its_own_child_is_refused(profctl, snapshot):
    with closing(sqlite3.connect(snapshot)) as db:
        (root,), = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'blobs'")
    with snapshot.open("r+b") as file:
        file.seek((root - 1) * 4096)
        file.write(struct.pack(">BHHHBIH", 5, 0, 1, 4000, 0, root, 4000).ljust(4000, b"\0") + struct.pack(">IB", root, 1))
    assert_refused(profctl("--file", snapshot, "top", check=False, timeout=30), "is damaged")


def test_what_is_no_snapshot_is_refused(profctl, snapshot, public_tmp):
    whole = snapshot.read_bytes()
    for content in (b"", b"main;work 1\n", whole[:100], whole[:len(whole) // 2]):
        snapshot.write_bytes(content)
        assert_refused(profctl("--file", snapshot, "top", check=False), "not a profd store")
    os.mkfifo(public_tmp / "profd.db")
    assert_refused(profctl("--file", public_tmp, "top", check=False, timeout=30), "not a regular file")


def test_a_newer_snapshot_is_refused(profctl, snapshot):
    edit(snapshot, "PRAGMA user_version = 9999")
    assert_refused(profctl("--file", snapshot, "top", check=False), "version 9999, newer")


def test_names_stay_text(profctl, snapshot):
    nasty = b"\x1b[2J\n\xff"
    edit(snapshot, set_blob(PAGE, zstd(numbers(16, len(nasty)), nasty), "names")
         + set_blob(FLAT, flat(label=(1, len(nasty), *nasty)))
         + f"UPDATE objects SET name = x'{nasty.hex()}'")
    output = profctl("--file", snapshot, "top", "--sort", "comm,dso,symbol").stdout
    assert "\x1b" not in output and output.count(r"\x1b[2J\x0a\xff") >= 3


@pytest.mark.sanitize
def test_random_damage_never_ends_the_daemon(profctl, snapshot):
    whole, rng = snapshot.read_bytes(), random.Random(1)
    used = [at for at, byte in enumerate(whole) if byte]
    for _ in range(40):
        damaged = bytearray(whole)
        for at in rng.sample(used, 3):
            damaged[at] = rng.randrange(256)
        snapshot.write_bytes(damaged)
        result = profctl("--file", snapshot, "dump", check=False, timeout=30)
        if result.returncode:
            assert_refused(result, str(snapshot))
            assert "profd ended" not in result.stderr
