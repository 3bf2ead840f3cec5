"""Blockers on a whole machine: other kernels, a quota, network namespaces and a dead NFS server."""

import time

import pytest

from harness import wait_until
from live.blocking import CASES, KERNEL_CASES, Case, assert_holds_kernel_lock, assert_leads, share_in

CONFIG = "budget = off\n[runtimes]\nenabled = no\n[cpu]\nfrequency = 9\n"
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
    arguments = case.arguments.replace("FILE", f"/tmp/{folder(name)}")
    guest.sh(f"""mkdir -p {CGROUPS}/{folder(name)}; : >/tmp/ready
        (echo 0 >{CGROUPS}/{folder(name)}/cgroup.procs; HOLDER={case.holder} exec {before} {guest.workload("blocked")} {arguments}) >/tmp/ready 2>&1 &
        until [ -s /tmp/ready ]; do sleep 0.05; done; grep ready /tmp/ready""")


def watch(guest, seconds):
    since = guest.json("waits")["until"]
    time.sleep(seconds)
    window = "--since", since, "--until", guest.json("waits")["until"]
    guest.sh(f"echo 1 >{CGROUPS}/cgroup.kill")
    return lambda name, *flags: guest.json("blockers", *window, "--cgroup", f"/blocked/{folder(name)}", *flags)


@pytest.fixture
def started(guest):
    guest.start_profd(CONFIG)
    plant(guest, "innocent", Case("innocent", ""))
    wait_until(lambda: any(entry.get("loaded") for entry in guest.json("status")["collectors"]), timeout=60, interval=1)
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
    guest.sh(f"""echo +cpu >/sys/fs/cgroup/cgroup.subtree_control; echo +cpu >{CGROUPS}/cgroup.subtree_control
        mkdir {CGROUPS}/rationed; echo 5000 100000 >{CGROUPS}/rationed/cpu.max""")
    plant(guest, "rationed/inner", Case("cpu holder", ""))
    ask = watch(guest, 6)
    for name in SOME:
        assert_leads(ask(name, "--thread", "victim"), CASES[name].link)
    assert_leads(ask("front", "--thread", "victim"), "socket;middle;TCP")
    assert len(ask("deadlock")["rows"][0]["circle"]) == 2
    quota = ask("rationed")["rows"][0]
    assert (quota["kind"], quota["cgroup"]) == ("quota", "/blocked/rationed"), quota
    assert quota["percent"] > 80 and share_in(quota, "planted") > 80, quota


@pytest.mark.wide
def test_the_holders_of_kernel_locks_come_first(started):
    for name, case in KERNEL_CASES.items():
        plant(started, name, case)
    ask = watch(started, 6)
    for name in KERNEL_CASES:
        assert_holds_kernel_lock(ask(name, "--thread", "victim", "--cause", "kernel lock"))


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
