"""The memory signal, against the growth that tests/workloads/grower.c plants."""
import ctypes
import os
import re
import time
from pathlib import Path

import pytest
from harness import run, wait_until, workload
from live.growing import MB, ask, growing, kept, row_of, warm_up
from live.languages import now
from live.stacks import collector

CONFIG = "budget = 0\n[latency]\ndefaults = no\n[runtimes]\nenabled = no\n"
# One page in 64 is sampled, so where free memory is in small pieces, 100 MB come out with a deviation of 5%.
KINDS = {"malloc": 140, "mmap": 160, "populate": 120, "huge": 180, "shared": 110, "realloc": 130}
HELD = 150


def about(megabytes):
    return pytest.approx(megabytes, rel=0.2)


def warmed_up(daemon):
    d = daemon("--interval", "1s", config=CONFIG)
    with growing(d, [workload("grower")]) as process:
        warm_up(d, process, "malloc 2", "_start", "keep_malloc")
    return d


@pytest.fixture(scope="module")
def d(module_daemon):
    return warmed_up(module_daemon)


@pytest.fixture
def alone(daemon):
    """A daemon and a grower for a test that takes so much that samples are fewer for minutes afterwards."""
    d = warmed_up(daemon)
    with growing(d, [workload("grower")]) as process:
        yield d, process


@pytest.fixture
def grower(d):
    with growing(d, [workload("grower")]) as process:
        yield process


def resident_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(kb) for kb in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)) / 1024


def test_a_function_that_keeps_200_mb_ranks_above_one_that_touches_and_frees_2_gb(alone):
    d, grower = alone
    ask(grower, "churn 2000")
    row = row_of(d, grower.pid)
    assert row["stacks"][0]["frames"][-1] == "keep_amid_churn"
    assert kept(row, "keep_amid_churn") == about(200) and kept(row, "churn") == 0
    top = d.json("top", "--signal", "memory", "--pid", grower.pid)["rows"][0]
    assert (top["symbol"], top["self_bytes"] / MB) == ("keep_amid_churn", about(200))


def test_each_way_to_get_memory_is_found_within_a_fifth(alone):
    d, grower = alone
    ask(grower, *(f"{kind} {size}" for kind, size in KINDS.items()))
    row = row_of(d, grower.pid)
    assert {kind: kept(row, f"keep_{kind}") for kind in KINDS} == {kind: about(size) for kind, size in KINDS.items()}
    assert row["shared_bytes"] / MB == about(KINDS["shared"])
    assert row["grown_bytes"] / MB == pytest.approx(resident_megabytes(grower.pid), rel=0.1)
    assert row["counted"] and not row["ended"] and d.json("memory")["lost"] == 0
    held = re.findall(r'sampled_kept_memory_bytes\{.*\} (\d+)', d.ctl("metrics").stdout)
    assert sum(map(int, held)) / MB == about(sum(KINDS.values()))


def hold_for_a_while(d, process, megabytes):
    """Long enough for intervals to close, and for a page that goes to be looked for at its address."""
    ask(process, f"mmap {megabytes}")
    time.sleep(1.2)
    assert kept(row_of(d, process.pid), "keep_mmap") == about(megabytes)


@pytest.mark.parametrize("how", ["free", "discard"])
def test_memory_that_is_given_back_later_counts_only_in_a_window_that_ends_before(d, grower, how):
    hold_for_a_while(d, grower, HELD)
    before = now(d)
    ask(grower, how)
    wait_until(lambda: kept(row_of(d, grower.pid), "keep_mmap") == 0)
    assert kept(row_of(d, grower.pid, "--until", before), "keep_mmap") == about(HELD)


def test_a_buffer_that_is_replaced_at_the_same_address_is_no_leak(d, grower):
    hold_for_a_while(d, grower, HELD)
    ask(grower, "discard", f"again {HELD}")
    wait_until(lambda: kept(row_of(d, grower.pid), "keep_mmap") < 10)
    assert kept(row_of(d, grower.pid), "keep_again") == about(HELD)


def collapse_from_outside(pid, megabytes):
    """Moves the largest mapping into huge pages, as khugepaged would. False if the kernel will not."""
    spans = [tuple(int(end, 16) for end in line.split()[0].split("-")) for line in open(f"/proc/{pid}/maps")]
    start = min(start for start, end in spans if end - start == megabytes * MB)
    process_madvise, collapse, pidfd = 440, 25, os.pidfd_open(pid)
    try:
        return ctypes.CDLL(None).syscall(process_madvise, pidfd, (ctypes.c_ulong * 2)(start, megabytes * MB),
                                         ctypes.c_ulong(1), collapse, 0) > 0
    finally:
        os.close(pidfd)


def test_pages_that_the_kernel_moves_stay_with_their_stack_until_they_are_freed(d, grower):
    hold_for_a_while(d, grower, HELD)
    ask(grower, "allow_huge")
    if not collapse_from_outside(grower.pid, HELD):
        pytest.skip("the kernel did not move the pages into huge ones")
    moved = now(d)
    wait_until(lambda: d.json("top", "--since", moved)["observed_ns"] > 1.5e9)
    assert kept(row_of(d, grower.pid), "keep_mmap") == about(HELD)
    ask(grower, "free")
    wait_until(lambda: kept(row_of(d, grower.pid), "keep_mmap") == 0)


@pytest.mark.parametrize("end", ["killed", "exited"])
def test_a_process_that_has_ended_still_says_what_it_held(d, grower, end):
    ask(grower, f"mmap {HELD}")
    now(d)
    ask(grower, "malloc 110", "faults 160")
    grower.kill() if end == "killed" else grower.stdin.close()
    grower.wait()
    row = row_of(d, grower.pid)
    assert (kept(row, "keep_mmap"), kept(row, "keep_malloc"), kept(row, "churn")) == (about(HELD), about(110), 0)
    assert row["ended"] and row["grown_bytes"] / MB == about(HELD + 110)
    assert "held at its end" in d.ctl("memory", "--pid", grower.pid).stdout


def test_a_file_in_tmpfs_is_charged_to_its_writer_and_the_page_cache_to_nobody(d, tmp_path):
    if run(["stat", "-f", "-c", "%T", tmp_path]).stdout.strip() == "tmpfs":
        pytest.skip("the temporary folder is in tmpfs")
    script = ("import os, sys\n"
              "for fd in os.memfd_create('kept'), os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY):\n"
              "    for _ in range(128): os.write(fd, bytes(1 << 20))\n")
    process = d.spawn(["/usr/bin/python3", "-c", script, tmp_path / "file"])
    assert process.wait() == 0
    row = row_of(d, process.pid)
    assert row["shared_bytes"] / MB == about(128) and row["kept_bytes"] / MB < 180


def test_a_process_outside_the_cgroup_is_not_sampled(d):
    pid, *answers = run(f"echo $$; exec {workload('grower')}", input="mmap 50\n").stdout.split()
    assert answers == ["done"] and d.json("top", "--signal", "memory", "--pid", pid)["samples"] == 0


def is_sampling(d):
    return collector(d.json("status"), "memory")["sampling"]


def churn_until_the_hook_goes(d, process):
    wait_until(lambda: ask(process, "faults 512") and not is_sampling(d), timeout=120)


def test_pages_that_only_turn_over_stop_the_sampling_and_growth_starts_it_again(daemon):
    d = daemon(config=CONFIG)
    with growing(d, [workload("grower")]) as process:
        warm_up(d, process, "malloc 2", "_start", "keep_malloc")
        churn_until_the_hook_goes(d, process)
        assert "sampled only while a process was seen to grow" in d.ctl("memory").stdout
        assert "seen to grow" not in d.ctl("top").stdout
        wait_until(lambda: ask(process, "mmap 16") and kept(row_of(d, process.pid), "keep_mmap"), timeout=30)
        assert kept(row_of(d, process.pid), "churn") == 0


@pytest.mark.wide
@pytest.mark.timing
@pytest.mark.parametrize("kind", ["malloc", "populate", "huge", "shared"])
def test_a_sudden_rise_on_a_busy_machine_is_found_within_a_fifth(daemon, kind):
    d = daemon("--interval", "1h", config=CONFIG)
    with growing(d, [workload("grower")]) as process:
        warm_up(d, process, "mmap 2", "_start", "keep_mmap")
        with growing(d, [workload("grower")]) as other:
            churn_until_the_hook_goes(d, other)
        ask(process, f"{kind} 500")
        assert kept(row_of(d, process.pid), f"keep_{kind}") == about(500)


@pytest.mark.wide
def test_sampling_starts_again_when_the_machine_is_quiet_or_tmpfs_grows(daemon):
    d = daemon("--interval", "1s", config=CONFIG)
    with growing(d, [workload("grower")]) as process:
        churn_until_the_hook_goes(d, process)
    wait_until(lambda: is_sampling(d))
    d.spawn(f"yes faults 16 | {workload('grower')} >/dev/null")
    wait_until(lambda: not is_sampling(d), timeout=120)
    writer = d.spawn(["/usr/bin/python3", "-c", "import os, time\nfd = os.memfd_create('kept')\n"
                      "for _ in range(600): os.write(fd, bytes(1 << 20)); time.sleep(0.05)"])
    wait_until(lambda: row_of(d, writer.pid).get("shared_bytes", 0) > 20 * MB, timeout=30)


@pytest.mark.wide
def test_the_small_preset_goes_without_and_says_so(daemon):
    d = daemon(config="preset = small\n")
    assert "memory was not collected: turned off" in d.ctl("memory").stdout


@pytest.mark.wide
def test_far_more_memory_than_the_table_has_samples_for_is_followed_to_its_release(daemon):
    d = daemon("--interval", "1s", config=f"memory = 20M\n{CONFIG}")
    with growing(d, [workload("grower")]) as process:
        warm_up(d, process, "malloc 2", "_start", "keep_malloc")
        hold_for_a_while(d, process, 2000)
        ask(process, "populate 200")
        assert kept(row_of(d, process.pid), "keep_populate") == about(200)
        ask(process, "free")
        wait_until(lambda: kept(row_of(d, process.pid), "keep_mmap") == 0)
        assert d.json("memory")["lost"] == 0
