"""Blockers on a whole machine: other kernels, a quota, network namespaces and a dead NFS server."""

import time

import pytest

from harness.guest import FOR_EMULATION, PATIENCE
from live.blocking import CASES, KERNEL_CASES, Case, assert_holds_kernel_lock, assert_leads, share_in, watch_cases

CONFIG = "budget = off\n[cpu]\nfrequency = 9\n" + FOR_EMULATION
CGROUPS = "/sys/fs/cgroup/blocked"
SOME = ["mutex never released", "queue of waiters", "flock never released", "fcntl never released", "pipe never read"]
NAMESPACES = """
ip netns add back
ip link add near type veth peer name far netns back
ip address add 10.9.0.1/24 dev near; ip link set near up
ip -n back address add 10.9.0.2/24 dev far; ip -n back link set far up
"""


def folder(name):
    return name.replace(" ", "-")


def plant(guest, name, case, before=""):
    """On an emulated machine a queue takes long to drain, so a holder that sleeps does so for longer."""
    holder = case.holder.replace("sleeps", "lingers")
    arguments = case.arguments.replace("FILE", f"/tmp/{folder(name)}")
    guest.sh(f"""mkdir -p {CGROUPS}/{folder(name)}; : >/tmp/ready
        (echo 0 >{CGROUPS}/{folder(name)}/cgroup.procs; HOLDER={holder} exec {before} {guest.workload("blocked")} {arguments}) >/tmp/ready 2>&1 &
        until [ -s /tmp/ready ]; do sleep 0.05; done; grep ready /tmp/ready""")


def watch(guest, functions, *flags):
    """Ends the cases after watch_cases(), and returns each one's blockers."""
    replies = {}

    def ask(name, window):
        replies[name] = guest.json("blockers", *window, "--cgroup", f"/blocked/{folder(name)}", *flags,
                                   *([] if name == "rationed" else ["--thread", "victim"]))
        return replies[name]

    watch_cases(lambda: guest.json("waits", "--since", "1s")["until"], ask, functions, 6, timeout=PATIENCE)
    guest.sh(f"echo 1 >{CGROUPS}/cgroup.kill")
    return replies


@pytest.fixture
def started(guest):
    guest.start_profd(CONFIG)
    plant(guest, "innocent", Case("innocent", ""))
    guest.wait_until(lambda: any(entry.get("loaded") for entry in guest.json("status")["collectors"]))
    yield guest
    if guest.usable:
        guest.sh(f"""echo 1 >{CGROUPS}/cgroup.kill; ip netns delete back || true
            until find {CGROUPS} -depth -type d -exec rmdir {{}} +; do sleep 0.1; done""")


@pytest.mark.usually_on("6.1")
def test_locks_channels_and_a_quota_have_their_blockers(started):
    guest = started
    guest.sh(NAMESPACES)
    for name in SOME:
        plant(guest, name, CASES[name])
    plant(guest, "deadlock", Case("deadlock 2", ""))
    plant(guest, "back", Case("back 10.9.0.2:7000", ""), before="nsenter --net=/run/netns/back")
    plant(guest, "front", Case("front 10.9.0.2:7000", ""))
    plant(guest, "rationed/inner", Case("cpu holder", ""))
    # With so small a ration, it is hardly ever free to wait for a CPU instead.
    guest.sh(f"""echo +cpu >/sys/fs/cgroup/cgroup.subtree_control; echo +cpu >{CGROUPS}/cgroup.subtree_control
        echo 1000 100000 >{CGROUPS}/rationed/cpu.max""")
    replies = watch(guest, {**dict.fromkeys([*SOME, "front"], "doze"), "deadlock": "planted_member", "rationed": "planted"})
    guest.sh(f"echo max >{CGROUPS}/rationed/cpu.max")  # Exiting takes CPU time too.
    for name in SOME:
        assert_leads(replies[name], CASES[name].link)
    assert_leads(replies["front"], "socket;middle;TCP")
    assert len(replies["deadlock"]["rows"][0]["circle"]) == 2
    quota = replies["rationed"]["rows"][0]
    assert (quota["kind"], quota["cgroup"]) == ("quota", "/blocked/rationed"), quota
    assert quota["percent"] > 80 and share_in(quota, "planted") > 80, quota


@pytest.mark.wide
def test_the_holders_of_kernel_locks_come_first(started):
    for name, case in KERNEL_CASES.items():
        plant(started, name, case)
    for reply in watch(started, dict.fromkeys(KERNEL_CASES, "planted"), "--cause", "kernel lock").values():
        assert_holds_kernel_lock(reply)


@pytest.mark.wide
def test_a_dead_nfs_server_is_named(started):
    guest = started
    mount = guest.mount_nfs()
    guest.sh(f"(while :; do dd if=/dev/zero of={mount}/f bs=4k count=1 conv=fsync; done) >/dev/null 2>&1 &")
    guest.sh("systemctl stop nfs-server")
    try:
        time.sleep(5)
        row = guest.json("blockers", "--comm", "dd", "--since", "4s")["rows"][0]
    finally:
        guest.sh("systemctl start nfs-server")
    assert (row["kind"], row["comm"]) == ("nfs", "127.0.0.1:/") and row["percent"] > 80, row
    guest.close()
