"""Memory growth under what needs a whole machine: an OOM kill, compaction and swap."""
import time

import pytest
from harness import wait_until
from harness.guest import FOR_EMULATION
from live.growing import kept, row_of
from live.stacks import collector
from live.storing import away_from_the_hour

CONFIG = ("interval = 2s\nbudget = 0\n[locks]\nenabled = no\n[latency]\nenabled = no\n"
          "[waits]\nenabled = no\n[cpu]\nfrequency = 1\n" + FOR_EMULATION)


def start_grower(guest, prepare=""):
    return int(guest.sh(f"""rm -f /tmp/commands; mkfifo /tmp/commands; : >/tmp/answers
        ({prepare} exec {guest.workload("grower")} <>/tmp/commands >>/tmp/answers 2>&1) &
        echo $!""").stdout)


def ask(guest, *commands):
    for command in commands:
        guest.sh(f": >/tmp/answers; echo {command} >/tmp/commands; until [ -s /tmp/answers ]; do sleep 0.1; done")


def about(megabytes):
    return pytest.approx(megabytes, rel=0.2)


@pytest.mark.usually_on("6.1")
def test_a_process_that_is_killed_for_memory_or_exits_says_what_it_held_but_not_what_it_had_freed(guest):
    guest.allow_kernel_message(r"oom|Memory cgroup|Call Trace")
    away_from_the_hour(90)
    guest.start_profd(CONFIG.replace("2s", "1h"))
    pid = start_grower(guest, """mkdir -p /sys/fs/cgroup/small; echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        echo 100M >/sys/fs/cgroup/small/memory.max; echo $BASHPID >/sys/fs/cgroup/small/cgroup.procs;""")
    ask(guest, "huge 30", "churn 40")
    guest.sh("echo mmap 200 >/tmp/commands; until rmdir /sys/fs/cgroup/small; do sleep 0.1; done")
    guest.wait_until(lambda: kept(row_of(guest, pid), "keep_mmap"), what="the program's names")
    row = row_of(guest, pid)
    assert row["ended"] and (kept(row, "keep_huge"), kept(row, "keep_mmap"), kept(row, "churn")) == (about(30), about(65), 0)
    pid = guest.sh(f"echo $$; exec {guest.workload('grower')} <<<$'populate 80\\nmmap 60\\nfree' >/dev/null").stdout.strip()
    assert row_of(guest, pid)["kept_bytes"] >> 20 == about(80)


@pytest.mark.wide
def test_pages_stay_with_their_stack_through_compaction_and_swap(guest):
    def settled():
        time.sleep(4)  # Two intervals.
        return kept(row_of(guest, pid), "keep_mmap")

    guest.start_profd(CONFIG)
    pid = start_grower(guest)
    ask(guest, "mmap 100")
    assert settled() == about(100)
    guest.sh("echo 1 >/proc/sys/vm/compact_memory")
    assert settled() == about(100)
    guest.sh("fallocate -l 200M /swapfile; chmod 600 /swapfile; mkswap -q /swapfile; swapon /swapfile")
    try:
        ask(guest, "swap")
        assert int(guest.sh(f"awk '/VmSwap/ {{ print $2 }}' /proc/{pid}/status").stdout) > 80 * 1024
        assert settled() == about(100)
        ask(guest, "free")
        wait_until(lambda: kept(row_of(guest, pid), "keep_mmap") == 0, timeout=30, interval=1)
    finally:
        guest.sh("swapoff /swapfile; rm /swapfile")


@pytest.mark.wide
def test_growth_brings_the_hook_back_after_pages_have_only_turned_over(guest):
    away_from_the_hour(90)
    guest.start_profd(CONFIG.replace("2s", "1h"))
    pid = start_grower(guest)
    wait_until(lambda: ask(guest, "faults 512") or not collector(guest.json("status"), "memory")["sampling"], timeout=400)
    ask(guest, "mmap 200")
    row = row_of(guest, pid)
    assert (kept(row, "keep_mmap"), kept(row, "churn")) == (about(200), 0)
