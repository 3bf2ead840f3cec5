"""The sampler and the unwinder on older kernels, and what takes a whole machine."""
import re
from collections import Counter

import pytest
from harness.guest import FOR_EMULATION
from live.stacks import (check_first_samples, check_probe_frames, check_shape, collector, complete_share, folded,
                         matching, shape_command)

# Emulation is slow: a higher rate would leave the guest no time but for sampling.
WITH_PROBES = "budget = 0\n" + FOR_EMULATION + "[waits]\nenabled = no\n[locks]\nenabled = no\n[latency]\ndefaults = no\n"
CONFIG = WITH_PROBES + "enabled = no\n"


def run_and_fold(guest, script):
    since = guest.sh("date +%s.%N").stdout.strip()
    guest.sh(script)
    return folded(guest, "--since", f"@{since}")


def load_tables(guest, program):
    for _ in range(40):
        found = run_and_fold(guest, "\n".join(" ".join(shape_command(program, shape, 0.5)) for shape in ("loader", "vdso")))
        stacks = found["loader"] + found["vdso"]
        if complete_share(stacks) > 0.97 and matching(stacks, "__libc_start_main.*;main;"):
            return
    pytest.fail(f"{matching(stacks, 'truncated').most_common(5)}\n{guest.ctl('status').stdout}")


@pytest.mark.timing
def test_each_kind_of_code_is_unwound(guest):
    guest.start_profd(config=CONFIG)
    program = guest.workload("stack_shapes_gcc")
    guest.sh(f"cp {program} /tmp/shapes; cp {guest.workload('stack_32')} /tmp/stack_32")
    chosen = ["plain", "realigned", "large", "no_row", "signal", "thread", "garbage", "loader", "syscall", "fault"]
    load_tables(guest, "/tmp/shapes")
    script = "".join(" ".join(shape_command("/tmp/shapes", shape, 0.6)) + "\n" for shape in chosen)
    stacks = run_and_fold(guest, script + "(ulimit -t 1; exec /tmp/stack_32) || :")
    for shape in chosen:
        check_shape(stacks[shape], shape, least=3)
    named = guest.wait_until(lambda: matching(folded(guest, "--comm", "stack_32")["stack_32"], "spin$"))
    assert list(named) == ["_start;outer;spin"]
    for comm in stacks:
        if re.match("kworker|ksoftirqd|rcu_|migration", comm):
            assert all(frame.endswith("_[k]") for stack in stacks[comm] for frame in stack.split(";"))


@pytest.mark.usually_on("6.1")
def test_a_walk_is_finished_when_its_table_comes(guest):
    """Each copy begins and ends while profd is stopped. Another is tried if an interval ended too soon after."""
    guest.start_profd(config=CONFIG)
    program = guest.workload("stack_shapes_gcc")
    load_tables(guest, program)

    def whole_stacks():
        pid = guest.sh(f"""copy=$(mktemp); cp {program} $copy; chmod +x $copy
                           profd=$(systemctl show -P MainPID profd); kill -STOP $profd
                           $copy signal 0.3 & echo $!; wait $! || :; kill -CONT $profd; sleep 2""").stdout.strip()
        return check_first_samples(folded(guest, "--pid", pid)["signal"], "signal")
    guest.wait_until(whole_stacks)


@pytest.mark.usually_on("6.1")
def test_probes_leave_no_frames_of_their_own(guest):
    guest.start_profd(config=WITH_PROBES)
    guest.sh(f"cp {guest.workload('stack_shapes_gcc')} /tmp/probed")
    load_tables(guest, "/tmp/probed")
    for spec in ("count:signal:signal_generate", "syscall:tgkill", "func:do_send_specific",
                 "func:/tmp/probed:inner", "func:urandom_read_iter"):
        guest.ctl("probe", "add", spec)
    stacks = run_and_fold(guest, "/tmp/probed signal 0.6; dd if=/dev/urandom of=/dev/null bs=1M count=20")
    check_probe_frames(guest.json("latency", "signal_generate")["events"][0]["frames"], "interrupted", "send_signal_locked")
    for name, innermost in [("do_send_specific", "do_send_specific"), ("tgkill", "do_syscall_64")]:
        check_probe_frames(guest.json("latency", name, "--slowest")["slowest"][0]["frames"], "interrupted", innermost)
    assert guest.json("latency", "inner", "--slowest")["slowest"][0]["frames"][-2:] == ["handler", "inner"]
    check_shape(stacks["signal"], "signal", least=3)
    inside = matching(stacks["dd"], "get_random_bytes_user")
    assert inside and inside == matching(inside, r";vfs_read_\[k\];urandom_read_iter_\[k\];get_random_bytes_user")


@pytest.mark.usually_on("6.12")
def test_softirq_work_on_an_idle_cpu_is_labelled_and_idle_time_is_no_row(guest):
    """Packet steering sends the receiving half of loopback traffic to a CPU that has no task."""
    guest.start_profd(config=CONFIG)
    steering = "/sys/class/net/lo/queues/rx-0/rps_cpus"
    send = ("import socket, time; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0)); "
            "end = time.time() + 3\nwhile time.time() < end: s.sendto(bytes(100), s.getsockname())")
    try:
        guest.sh(f"echo 2 >{steering}")
        for _ in range(8):
            guest.sh(f'taskset 1 python3 -c "{send}"')
            stacks = folded(guest, "--context", "softirq", "--cpu", "1")
            softirq = stacks.get("[softirq]", Counter())
            if matching(softirq, r"do_idle_\[k\];.*softirq") and matching(softirq, "net_rx_action"):
                break
        else:
            pytest.fail(str(softirq.most_common(20)))
    finally:
        guest.sh(f"echo 0 >{steering}")
    assert list(stacks) == ["[softirq]"]
    everything = folded(guest)
    assert not any(comm.startswith("swapper") for comm in everything)
    assert not matching(everything["python3"], "net_rx_action")


def samples_on_cpu_1(guest, shape):
    guest.sh(f"taskset 2 {guest.workload('stack_shapes')} {shape} 1")
    return guest.json("top", "--comm", shape)["samples"]


@pytest.mark.usually_on("6.1")
@pytest.mark.timing
def test_a_cpu_is_sampled_whenever_it_is_online(guest):
    online = "/sys/devices/system/cpu/cpu1/online"
    try:
        guest.sh(f"echo 0 >{online}")
        guest.start_profd(config="interval = 1m\n" + CONFIG)
        assert collector(guest.json("status"), "cpu")["cpus"] == 1
        guest.sh(f"echo 1 >{online}")
        assert samples_on_cpu_1(guest, "plain") > 5
        guest.sh(f"echo 0 >{online}; echo 1 >{online}")
        assert samples_on_cpu_1(guest, "split") > 5
        assert collector(guest.json("status"), "cpu")["cpus"] == 2
    finally:
        guest.sh(f"echo 1 >{online}")


@pytest.mark.usually_on("6.1")
def test_room_that_is_not_used_takes_no_memory_and_counts_as_none(guest):
    """Debian gives every process huge pages, and Linux 6.1 reports the map of unwind tables as if it were full."""
    guest.start_profd(config=CONFIG)
    status = guest.json("status")
    stacks = collector(status, "stacks")
    assert "[always]" in guest.sh("cat /sys/kernel/mm/transparent_hugepage/enabled").stdout
    assert re.search(r"THP_enabled:\s+0", guest.sh(f"cat /proc/{status['pid']}/status").stdout)
    assert stacks["table_bytes"] < status["map_bytes"] < stacks["table_limit_bytes"]
