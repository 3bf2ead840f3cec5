"""Real lock contention on this kernel. Exact figures need a module: see tests/guest."""

import collections
import json
import os
import re
from pathlib import Path

import pytest

from harness import BUILD, require, run, wait_until, workload

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="contention takes two CPUs")
CONFIG = "budget = 0\n[runtimes]\nenabled = no\n"


def contend(d, mode, seconds=1, *name):
    job = d.spawn([workload("contender"), mode, str(seconds), *name])
    assert job.wait() == 0
    return job.pid


def rows(d, *args):
    return d.json("locks", "-n", "0", *args)["rows"]


@pytest.mark.sanitize
def test_two_processes_are_two_locks_of_one_class_and_all_views_add_up(daemon):
    d = daemon("--interval", "1s", config=CONFIG)
    pids = [contend(d, "mmap"), contend(d, "mmap")]

    by_lock = rows(d, "--by", "lock", "--class", "mmap_lock")
    assert {row["lock"] for row in by_lock} == {f"mmap_lock of contender[{pid}]" for pid in pids}
    (whole,) = rows(d, "--by", "class", "--class", "mmap_lock")
    assert whole["count"] == sum(row["count"] for row in by_lock) and whole["lock"] is None

    def a_writer_was_caught_holding_it():
        owners = {row["owner"] for row in rows(d, "--by", "owner", "--class", "mmap_lock")}
        return any(re.fullmatch(r"contender\[\d+\]", owner) for owner in owners) or not contend(d, "mmap")

    wait_until(a_writer_was_caught_holding_it, timeout=60)

    answer = d.json("locks", "--histogram", "-n", "0")
    assert all({"lock", "type", "caller", "count", "wait_ns", "max_ns"} <= set(row) and
               row["wait_ns"] // row["count"] <= row["max_ns"] < 60e9 for row in answer["rows"])
    assert answer["count"] == sum(bucket["count"] for bucket in answer["buckets"])
    assert answer["count"] == d.json("status")["tallies"]["locks"]["waits"]
    assert answer["wait_ns"] == d.json("top", "--signal", "locks")["total_ns"]
    assert answer["wait_ns"] * 0.5 < d.json("cgroups")["rows"][0]["lock_ns"] <= answer["wait_ns"]
    folded = d.ctl("dump", "--signal", "locks").stdout
    assert re.search(r"^contender;.*fight_for_mmap;.*_\[k\] \d+$", folded, re.M)
    # An interrupt may land on a BPF program, or free a map's storage: those frames are true.
    tracing = r"bpf_(?:prog_[0-9a-f]{16}|trace_|get_stack)"
    assert not re.findall(rf"^contender;.*{tracing}.*|^.*(?:{tracing}[^;]*|slowpath_\[k\]) \d+$", folded, re.M)


@pytest.mark.sanitize
def test_locks_in_slab_objects_are_named_by_structure_and_field(daemon):
    def contended(mode, kind):
        """Threads that all had to share one CPU may never have met."""
        pid = contend(d, mode)
        return sum(row["count"] for row in rows(d, "--by", "type", "--pid", pid) if row["type"] == kind) >= 20 and pid

    d = daemon(config=CONFIG)
    for mode, kind, name in (("file", "rwsem-write", "shmem_inode_info.vfs_inode.i_rwsem"),
                             ("pipe", "mutex", "pipe_inode_info.mutex")):
        pid = wait_until(lambda: contended(mode, kind), timeout=60, what=f"waits for a {kind}")
        found = rows(d, "--by", "lock", "--pid", str(pid))
        assert len([row for row in found if re.fullmatch(name + "#[0-9a-f]{8}", row["lock"])]) == 1, found


def test_tiny_maps_and_no_instances_lose_no_wait(daemon):
    d = daemon(config=CONFIG + "[locks]\nentries = 8\ninstances = 0\n")
    d.run([require("perf"), "bench", "sched", "messaging", "-g", "2", "-l", "500"])
    answer = d.json("locks", "--by", "lock", "-n", "0")
    tallies = d.json("status")["tallies"]["locks"]
    assert answer["count"] == tallies["waits"] > tallies["estimated"] > 0
    assert not any(re.search("#[0-9a-f]{8}| of ", row["lock"]) for row in answer["rows"])
    assert any("estimate" in notice for notice in answer["notices"])


@pytest.mark.timing
def test_the_top_callers_agree_with_perf_lock(daemon, cgroup, tmp_path):
    perf, data = require("perf"), tmp_path / "perf.data"
    d = daemon("--interval", "1s", config=CONFIG)
    # The pipe has most of the waits. Only some 20 a second get a stack, however many there are, so its turn is spread out.
    contender = workload("contender")
    loads = f"{contender} mmap 1; {contender} file 1; for i in $(seq 16); do {contender} pipe 0.06; sleep 0.4; done"
    # perf follows only its children, which join the cgroup.
    run([perf, "lock", "record", "-m", "16M", "-o", data, "--", "sh", "-c",
         f"echo $$ >{cgroup.path}/cgroup.procs; {loads}"])
    # Newer versions of perf skip one more frame by default.
    report = run([perf, "lock", "contention", "--stack-skip", "3", "-i", data], timeout=120)
    theirs = collections.Counter()
    for count, function in re.findall(r"^\s*(\d+) .* (\S+)\+0x[0-9a-f]+$", report.stdout + report.stderr, re.M):
        theirs[function] += int(count)
    ours = collections.Counter()
    # Our stacks end at the caller. perf skips a fixed number of frames, at times one too many.
    for stack in json.loads(d.ctl("dump", "--signal", "locks", "--format", "json").stdout)["stacks"]:
        for function in set(stack["frames"][-2:]):
            ours[function] += stack["samples"]
    print(theirs.most_common(8), ours.most_common(12), sep="\n")
    # Totals are exact. A caller's count is an estimate from those of its waits that got a stack.
    assert d.json("locks")["count"] == pytest.approx(theirs.total(), rel=0.2)
    leading = {function: count for function, count in theirs.items() if count > theirs.total() / 10}
    assert len(theirs) >= 3 and leading
    for function, count in leading.items():
        assert count / 1.5 < ours[function] < count * 1.5


def test_waits_carry_their_run_and_their_watched_call(daemon):
    d = daemon(config=CONFIG + "[latency]\nprobes = syscall:write\n")
    load = f"{workload('contender')} pipe 1; {require('perf')} bench sched messaging -g 1 -l 1000"
    answer = d.run([f"{BUILD}/profctl", "--socket", d.socket, "run", "--", "sh", "-c", load])
    found = rows(d, "--by", "type", "--run", re.search(r"--run (\d+)", answer.stderr)[1], "--during", "write")
    everything = {row["type"] for row in rows(d, "--by", "type", "--context", "kernel")}
    # Spinning locks get these labels another way. Two CPUs show no spinlock waits on bare metal.
    assert {row["type"] for row in found} >= {"mutex"} | everything & {"spinlock"}
    assert "locks" in {stack["signal"] for stack in d.json("why", "write", "-n", "0")["stacks"]}


@pytest.mark.timing
def test_futexes_are_shown_by_symbol_and_stack(daemon):
    d = daemon(config=CONFIG)
    # Stacks are whole only once the unwind tables are in.
    wait_until(lambda: contend(d, "futex", 0.3) and "fight_for_futex" in str(rows(d, "--user")), timeout=30)
    pid = contend(d, "futex", 3)
    found = rows(d, "--user", "--pid", pid)
    assert {row["lock"] for row in found} == {f"{pid}:planted_mutex"}
    assert found[0]["caller"].startswith("take_planted_mutex")
    assert "fight_for_futex" in ";".join(";".join(row["frames"]) for row in found)
    # Three of the four threads wait at any time.
    assert sum(row["wait_ns"] for row in found) == pytest.approx(9e9, rel=0.35)


def test_a_hostile_process_name_stays_text(daemon):
    d = daemon(config=CONFIG)
    contend(d, "mmap", 1, 'a;"<b>\n\x1b[1m\udcff')
    clean = r'a;"<b>\x0a\x1b[1m\xff'
    text = d.ctl("locks", "--by", "lock,owner,comm").stdout
    assert f"mmap_lock of {clean}[" in text and "\x1b" not in text
    assert clean in {row["comm"] for row in rows(d, "--by", "comm")}


def test_a_wait_that_is_under_way_when_the_programs_are_loaded_again_is_shown_as_lost(daemon):
    """The first reader of a terminal holds a mutex, for which the second waits."""
    d = daemon(config="budget = 0\n")
    controller, terminal = os.openpty()
    with open(controller, "rb"), open(terminal, "rb"):
        for _ in range(2):
            reader = d.spawn(["cat"], stdin=terminal)
            wait_until(lambda: "n_tty_read" in Path(f"/proc/{reader.pid}/stack").read_text())
        d.spawn(["/usr/bin/python3", "-c", "while True: pass"])
        wait_until(lambda: d.json("locks")["losses"].get("lock_wait_cut_off"), timeout=60)
