"""Waits and `why` on a whole machine: other kernels, hidden names, CPU quotas and NFS."""

import pytest

from harness import wait_until
from harness.guest import FOR_EMULATION
from live.waiting import EVERY_KIND, IDLE, IDLE_WITH_AGE, PLANTED, blocked, by_thread, main_wait

UNGOVERNED = "budget = 0\n"
# Making unwind tables for every daemon of an emulated machine is slow.
NO_TABLES = UNGOVERNED + "[cpu]\nunwind = off\n"


def threads_of(guest, *flags):
    return by_thread(guest.json("waits", "--by", "thread,lock", "-n", "0", *flags))


def watch_waiter(guest, kinds, whole=True):
    """Start the kinds that are asked for, and wait until each has been seen, with a whole stack."""
    [entry] = [c for c in guest.json("status")["collectors"] if c["name"] == "waits"]
    assert entry["state"] == "running", entry
    guest.sh(f"cd /var/tmp; {guest.workload('waiter')} {' '.join(kinds)} >/dev/null &")

    def seen():
        # Over all time, the stacks from before the unwind tables were loaded would outweigh the whole ones for as long again.
        threads = threads_of(guest, "--all", "--comm", "waiter", "--since", "5s")
        return all((stack := main_wait(threads, kind)) and stack["samples"] >= 3 and
                   (not whole or f"wait_{kind}" in stack["frames"]) for kind in kinds) and threads

    return guest.wait_until(seen)


@pytest.mark.usually_on("6.1")
def test_causes_and_idle_threads(guest):
    guest.start_profd(UNGOVERNED + FOR_EMULATION)
    threads = watch_waiter(guest, EVERY_KIND)
    for kind, expected in {**PLANTED, **IDLE}.items():
        stack = main_wait(threads, kind)
        assert (stack["cause"], stack["type"]) == expected, stack
        if kind not in IDLE_WITH_AGE:
            assert stack["idle"] == (kind in IDLE), stack
    assert main_wait(threads, "mutex")["lock"].endswith(":planted_mutex")

    everything, shown = threads_of(guest, "--all"), threads_of(guest)
    assert not [name for name in everything if name.startswith("profd")]
    for name in ("kthreadd", "kswapd0", "ksoftirqd/0", "migration/0"):
        assert main_wait(everything, name)["cause"] == "no work"
        assert not blocked(shown.get(name, []))

    guest.sh("""
        echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
        mkdir /sys/fs/cgroup/rationed
        echo '1000 100000' >/sys/fs/cgroup/rationed/cpu.max
        pgrep -x waiter >/sys/fs/cgroup/rationed/cgroup.procs
    """)
    try:
        guest.wait_until(lambda: "cpu" in threads_of(guest, "--cause", "CPU quota", "--cgroup", "/rationed"))
    finally:
        guest.sh("""
            echo max >/sys/fs/cgroup/rationed/cpu.max
            echo 1 >/sys/fs/cgroup/rationed/cgroup.kill
            until rmdir /sys/fs/cgroup/rationed; do sleep 0.2; done
        """)


@pytest.mark.usually_on("6.12")
def test_an_idle_machine_shows_nobody_held_up(guest):
    guest.start_profd(UNGOVERNED)
    guest.sh("sh -c 'while sleep 1; do :; done' &")

    def only_the_asker_waits():
        reply = guest.json("waits", "-n", "0", "--since", "3s")
        shown = [s for row in reply["rows"] for s in blocked(row["stacks"]) if s["comm"] != "profctl"]
        print(reply["hidden_ns"], reply["observed_ns"], *shown, sep="\n")
        return reply["hidden_ns"] > 50 * reply["observed_ns"] > 1e11 and sum(s["threads"] for s in shown) < 0.5

    guest.wait_until(only_the_asker_waits, interval=4)


@pytest.mark.wide
@pytest.mark.kernels("6.12")
def test_causes_hold_when_kernel_names_are_hidden(guest):
    kinds = [kind for kind in PLANTED if kind != "cpu"]
    guest.sh("sysctl kernel.kptr_restrict=2")
    try:
        guest.start_profd(NO_TABLES)
        threads = watch_waiter(guest, kinds, whole=False)
    finally:
        guest.sh("sysctl kernel.kptr_restrict=0")
    for kind in kinds:
        stack = main_wait(threads, kind)
        assert stack["cause"] == PLANTED[kind][0], stack
        assert all(frame.startswith("[") for frame in stack["frames"][-stack["kernel_frames"]:])


@pytest.mark.wide
@pytest.mark.usually_on("6.1")
@pytest.mark.timing
def test_a_stopped_nfs_server_shows_in_flight_and_why_names_the_rpc(guest):
    mount = guest.mount_nfs()
    guest.sh(f"touch {mount}/synced")  # Returns once the server's grace period is over.
    guest.start_profd(NO_TABLES)
    guest.sh(f"cd {mount}; {guest.workload('waiter')} slow_writer >/dev/null &")
    try:
        wait_until(lambda: guest.json("latency", "nfs_fsync")["count"], timeout=30, interval=1)
    finally:
        print(guest.ctl("latency").stdout, guest.ctl("probe", "list", "nfs_fsync").stdout,
              guest.ctl("waits", "--all", "--comm", "waiter").stdout)
    guest.sh("systemctl stop nfs-server")
    try:
        def hanging():
            calls = guest.json("latency", "nfs_fsync")["in_flight_calls"]
            return [call for call in calls if call["duration_ns"] > 3e9]

        [call] = wait_until(hanging, timeout=60, interval=1)
        assert call["comm"] == "waiter" and "nfs_file_fsync" in call["frames"]
        assert "Still in flight" in guest.ctl("latency").stdout
        assert "slow_writer" in threads_of(guest, "--cause", "NFS")
    finally:
        guest.sh("systemctl start nfs-server")
    wait_until(lambda: guest.json("latency", "nfs_fsync")["max_ns"] > 3e9, timeout=120, interval=1)

    why = guest.json("why", "nfs_fsync", "--slower-than", "3s")
    assert why["blocked_ns"] > 0.8 * why["sum_ns"] > 0
    assert why["causes"][0]["cause"] == "NFS" and why["causes"][0]["percent"] > 75
    assert "nfs_file_fsync" in why["stacks"][0]["frames"]
    text = guest.ctl("why", "nfs_fsync").stdout
    print(text)
    assert "RPC to the NFS server" in text
