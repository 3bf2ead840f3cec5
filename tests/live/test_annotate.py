"""annotate: a planted loop, perf's opinion of it, rebuilt binaries, and the kernel."""
import json
import re
import shutil

import pytest
from harness import TOP, require, run, workload

SOURCE = f"{TOP}/tests/workloads/hot_loop.c"


def build(path, *flags):
    run([require("gcc"), "-O1", "-g", *flags, SOURCE, "-o", path])
    return path


@pytest.mark.sanitize
@pytest.mark.timing
def test_the_planted_loop_is_found_and_perf_agrees(daemon, public_tmp):
    program, data = build(f"{public_tmp}/hot"), f"{public_tmp}/perf.data"
    d = daemon("--frequency", "1999")
    d.run([require("perf"), "record", "-q", "-N", "-e", "cpu-clock", "-F", "1999", "-o", data, program, "1.5"])
    rows = d.json("annotate", "two_loops")["rows"]

    back = [row for row in rows if row.get("jumps_to", 1 << 30) <= row["offset"]][-1]
    assert sum(row["percent"] for row in rows if back["jumps_to"] <= row["offset"] <= back["offset"]) > 95
    assert next(row for row in rows if row["offset"] == back["jumps_to"])["jump_target"]
    assert any(re.match(r"call\w* +rand@plt", row["text"]) for row in rows)
    hot_line = next(n for n, line in enumerate(open(SOURCE), 1) if "the hot line" in line)
    assert sum(row["percent"] for row in rows if row["line"] == hot_line) > 60
    text = d.ctl("annotate", "two_loops", "--around", "1").stdout
    assert "the hot line" in text and f"(Linux {d.json('top')['kernel']}, " in text

    listing = run(["perf", "annotate", "-i", data, "--stdio", "-s", "two_loops"]).stdout
    theirs = {int(address, 16): float(share)
              for share, address in re.findall(r"^ +(\d+\.\d+) +: +([0-9a-f]+):", listing, re.M)}
    assert sorted(theirs) == [row["address"] for row in rows]
    assert max(abs(row["percent"] - theirs[row["address"]]) for row in rows) < 10


@pytest.mark.timing
def test_new_code_never_shows_under_old_counts(daemon, public_tmp):
    program = build(f"{public_tmp}/hot")
    d = daemon("--frequency", "999")
    d.run([program, "0.6"])
    old = d.json("annotate", "two_loops")

    shutil.copyfile(build(f"{public_tmp}/new", "-O0"), program)
    refused = d.ctl("annotate", "two_loops", check=False)
    assert refused.returncode == 1 and "changed since it was sampled" in refused.stderr

    before_ns = d.cgroup.cpu_ns()
    d.run([program, "0.2"])
    new = d.json("annotate", "two_loops")
    assert new["build_id"] != old["build_id"] and len(new["rows"]) != len(old["rows"])
    assert new["self_ns"] == pytest.approx(d.cgroup.cpu_ns() - before_ns, rel=0.4)
    assert "other builds" in d.ctl("annotate", "two_loops").stdout


def test_a_hostile_name_stays_text(daemon, public_tmp):
    program = f"{public_tmp}/hot"
    run([require("objcopy"), "--redefine-sym", "two_loops=a;b\x1b[2J<script>", workload("hot_loop"), program])
    d = daemon("--frequency", "999")
    d.run([program, "0.2"])
    text = d.ctl("annotate", "<script>").stdout
    assert "a;b\\x1b[2J<script>" in text and "\x1b" not in text


def test_kernel_code_is_shown_with_its_calls_named(daemon):
    d = daemon("--frequency", "1999")
    d.run(["timeout", "1", "sh", "-c", "while :; do : </proc/self/stat; done"], check=False)
    symbols = [row["symbol"] for row in d.json("top", "--kernel", "-n", "12")["rows"]]
    named_calls = 0
    for symbol in symbols:
        rows = d.json("annotate", symbol)["rows"]
        assert sum(row["percent"] for row in rows) == pytest.approx(100)
        named_calls += sum(bool(re.match(r"call\w* +[a-z_]", row["text"])) for row in rows)
    assert named_calls > 5


def test_a_snapshot_is_annotated_from_the_same_file(daemon, profctl, public_tmp):
    d = daemon("--frequency", "999")
    d.run([build(f"{public_tmp}/hot"), "0.2"])
    d.ctl("snapshot", "-o", f"{public_tmp}/saved")
    saved = json.loads(profctl("--file", f"{public_tmp}/saved", "annotate", "two_loops", "--json").stdout)
    assert [row["samples"] for row in saved["rows"]] == [row["samples"] for row in d.json("annotate", "two_loops")["rows"]]
