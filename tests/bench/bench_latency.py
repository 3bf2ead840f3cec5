"""What a timed call costs, beside the same histogram in bpftrace and in libbpf-tools."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from harness import require, run, wait_until, workload
from live.probing import NO_DEFAULTS, function

ROUNDS = 3


def cpu_ns(cgroup, argv, count, **options):
    """The least CPU time that a program took for each of its `count` operations."""
    def once():
        before = cgroup.cpu_ns()
        cgroup.run(argv, **options)
        return (cgroup.cpu_ns() - before) / count

    return min(once() for _ in range(ROUNDS))


def repeated(cgroup, mode, count):
    return lambda: cpu_ns(cgroup, [workload("calls"), mode, str(count)], count)


def added_by_probe(d, measure, spec):
    without = measure()
    d.ctl("probe", "add", f"timed={spec}")
    cost = measure() - without
    assert d.json("latency", "timed")["count"] > 0
    d.ctl("probe", "remove", "timed")
    return cost


def perf_events_of(pid):
    count = 0
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            count += "perf_event" in os.readlink(f"/proc/{pid}/fd/{fd}")
    return count


def added_by_peer(measure, argv):
    without = measure()
    peer = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
    try:
        wait_until(lambda: peer.poll() is not None or perf_events_of(peer.pid) >= 2, timeout=60)
        time.sleep(0.3)
        if peer.poll() is not None:
            pytest.skip(f"{argv[0]} does not run on this kernel")
        return measure() - without
    finally:
        peer.send_signal(signal.SIGINT)
        peer.wait()


def bpftrace(enter, leave):
    return [require("bpftrace"), "-e",
            f"{enter} {{ @start[tid] = nsecs }} "
            f"{leave} /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]) }}"]


def bench_a_timed_pair(daemon, report):
    d = daemon(config=NO_DEFAULTS)
    measure = repeated(d.cgroup, "getppid", 300_000)
    traced = added_by_peer(measure, bpftrace("t:raw_syscalls:sys_enter", "t:raw_syscalls:sys_exit"))
    tools = added_by_peer(measure, [require("syscount"), "--latency"])
    for name, spec in (("tracepoint pair", "pair:raw_syscalls:sys_enter:raw_syscalls:sys_exit"),
                       ("system call", "syscall:getppid")):
        ours = added_by_probe(d, measure, spec)
        report(f"a timed {name}", ours, "ns", peer=("bpftrace", traced), ratio_at_most=1)
        report(f"a timed {name}", ours, "ns", peer=("syscount -L", tools), ratio_at_most=1)
    report("a system call that is not watched, while one is",
           added_by_probe(d, measure, "syscall:execve"), "ns")


def bench_a_timed_user_function(daemon, report):
    d = daemon(config=NO_DEFAULTS)
    measure = repeated(d.cgroup, "function", 100_000)
    target = f"{workload('calls')}:tick"
    ours = added_by_probe(d, measure, function("tick"))
    report("a timed user function", ours, "ns", ratio_at_most=2, peer=(
        "bpftrace", added_by_peer(measure, bpftrace(f"uprobe:{target}", f"uretprobe:{target}"))))
    report("a timed user function", ours, "ns", peer=(
        "funclatency", added_by_peer(measure, [require("funclatency"), target])))


def bench_the_ready_made_probes(daemon, report, tmp_path):
    d = daemon(config=NO_DEFAULTS)
    # NFS and sunrpc calls go through the same program, on a machine that may have no NFS.
    report("a call matched by its key (nfs_read, rpc_task...)",
           added_by_probe(d, repeated(d.cgroup, "getppid", 300_000),
                          "pair:raw_syscalls:sys_enter:raw_syscalls:sys_exit:id"), "ns")

    pipe = ["taskset", "-c", "0", require("perf"), "bench", "sched", "pipe", "-l", "50000"]
    report("run_queue, for each context switch",
           added_by_probe(d, lambda: cpu_ns(d.cgroup, pipe, 100_000), "run_queue"), "ns")

    if run(["stat", "-f", "-c", "%T", tmp_path]).stdout.strip() != "ext2/ext3":
        pytest.skip("the temporary directory is not on ext4")
    file = tmp_path / "file"
    run(["dd", "if=/dev/zero", f"of={file}", "bs=1M", "count=40", "conv=fsync"])
    read = ["dd", f"if={file}", "of=/dev/null", "bs=4k", "iflag=direct"]
    report("block_io, for each request, in the thread that issues it",
           added_by_probe(d, lambda: cpu_ns(d.cgroup, read, 10_240), "block_io"), "ns")
