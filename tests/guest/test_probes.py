"""Probes that need a whole machine: NFS, modules that come and go, kernel functions, disks."""

import json

import pytest
from harness import TOP, require, run
from harness.guest import FOR_EMULATION

# Emulation makes everything dear, and the other signals only slow these tests down.
QUIET = "budget = 0\ninterval = 2s\n[cpu]\nenabled = no\n[locks]\nenabled = no\n"
QUIET += FOR_EMULATION + "[waits]\nenabled = no\n[latency]\n"
MS = 1_000_000


def states(guest, pattern):
    return {p["name"]: p for p in guest.json("probe", "list", pattern)["probes"]}


def by(guest, name, *keys, flags=()):
    rows = guest.json("latency", name, "-n", "0", "--by", ",".join(keys), *flags)["rows"]
    return {tuple(row[key] for key in keys): row for row in rows}


def unload_nfs(guest):
    guest.sh("""
        umount /mnt/nfs 2>/dev/null || true
        until modprobe -r nfsv4 nfs; do sleep 0.2; done
    """)


@pytest.mark.usually_on("6.1")
def test_nfs_from_modprobe_to_rmmod(guest):
    unload_nfs(guest)
    guest.start_profd(QUIET + "probes = count:nfs4:nfs4_open_f* syscall:fsync\n")
    waiting = states(guest, "nfs_fsync")["nfs_fsync"]
    assert (waiting["state"], waiting["reason"]) == ("waiting", "the module nfs is not loaded")

    mount = guest.mount_nfs()
    guest.wait_until(lambda: {p["state"] for p in states(guest, "*nfs*").values()
                              if "source" in p} == {"watched"}, what="the NFS probes")
    assert len([p for p in states(guest, "nfs:*").values() if p["state"] == "watched"]) >= 23
    guest.sh(f"""
        for i in 1 2 3; do dd if=/dev/zero of={mount}/f bs=64k count=1 conv=fsync; done
        dd if={mount}/f of=/dev/null bs=64k count=1 iflag=direct
        dd if=/dev/zero of={mount}/big bs=1M count=3 conv=fsync
        cat {mount}/absent || true
        mkdir -p {mount}/full/inside
        rmdir {mount}/full || true
        rm -r {mount}/full {mount}/big
    """)
    inode = guest.sh(f"stat -c %i {mount}/f").stdout.strip()
    table = {row["name"]: row for row in guest.json("latency", "-n", "0")["rows"]}
    assert table["nfs_fsync"]["count"] == 4
    assert table["nfs_read"]["count"] == table["nfsd_read"]["count"] == 1
    assert table["nfs_write"]["count"] == table["nfsd_write"]["count"] >= 4
    assert table["nfs_commit"]["count"] >= 1
    assert not {name for name, row in table.items() if row["unmatched"] and "nfs" in name}
    assert "only one of its events" in states(guest, "nfs_lookup_rev*")["nfs_lookup_revalidate"]["reason"]

    assert set(by(guest, "nfs_fsync", "dev", "comm")) == {(mount, "dd")}
    fsyncs = guest.json("latency", "nfs_fsync", "--slowest")["slowest"]
    assert inode in {call["fields"]["fileid"] for call in fsyncs}
    assert all(call["during"] == "fsync" and "nfs_file_fsync" in call["frames"] for call in fsyncs)
    # NFS stores its errors positive.
    rmdir = guest.json("latency", "nfs_rmdir", "--slowest")
    assert rmdir["errors_by_name"] == {"ENOTEMPTY": 1}
    assert [c["fields"]["name"] for c in rmdir["slowest"] if c["error"]] == ["full"]
    assert guest.json("latency", "nfs4_open_file")["errors_by_name"] == {"ENOENT": 1}
    procedures = by(guest, "rpc_task", "progname", "procname")
    assert procedures["nfs", "WRITE"]["count"] == table["nfs_write"]["count"]
    assert (procedures.get(("nfs", "READ")) or procedures["nfs", "READ_PLUS"])["count"] == 1

    check_a_start_whose_end_never_fires(guest, mount)

    guest.sh(f"umount {mount}; ! modprobe -r nfsv4 nfs")
    guest.ctl("probe", "remove", "nfs:*", "count:nfs4:*")
    unload_nfs(guest)
    assert states(guest, "rpc_task")["rpc_task"]["state"] == "watched"


def check_a_start_whose_end_never_fires(guest, mount):
    """Reopening a file over NFSv4 can leave nfs_lookup_revalidate without its exit event."""
    guest.ctl("probe", "remove", "fsync")  # Its end would clear up after the calls inside it.
    pid = guest.sh(f"""
        cp /bin/bash /run/reopener
        /run/reopener -c 'for i in 1 2 3 4 5 6; do echo $i >{mount}/f; done
                          exec 3<{mount}/f 3<&-; touch /run/reopened; sleep 60; :' >/dev/null 2>&1 &
        until rm /run/reopened 2>/dev/null; do sleep 0.1; done
        echo $!
    """).stdout.strip()
    everything = guest.json("latency", "--pid", pid, "--by", "during", "-n", "0")
    guest.sh(f"kill {pid}")
    assert everything["rows"] and everything["in_flight_calls"] == []
    assert all(row["during"].count("nfs_lookup_revalidate") <= 1 for row in everything["rows"])


@pytest.mark.usually_on("6.1")
def test_kernel_functions_and_disks(guest):
    module = guest.build_module("tests/guest/modules/probed")
    calls = guest.workload("calls")
    guest.start_profd(QUIET + "skip = nfs* rpc*\nprobes = func:probed_nest\n")
    assert "no kernel function" in states(guest, "probed_nest")["probed_nest"]["reason"]
    guest.sh(f"insmod {module}")
    try:
        guest.wait_until(lambda: states(guest, "probed_nest")["probed_nest"]["state"] == "watched")
        check_with_kprobes(guest)
    finally:
        guest.ctl("probe", "remove", "probed_nest")
        guest.sh("rmmod probed")

    # These have BTF, so they get fentry and a result. The last runs under the run queue's lock.
    guest.ctl("probe", "add", "func:ext4_sync_file", "--name", "sync_function")
    guest.ctl("probe", "add", "func:ttwu_do_activate")
    links = json.loads(guest.sh("bpftool -j link").stdout)
    assert sum(link.get("attach_type") == "trace_fexit" for link in links) == 2
    guest.sh(f"FILE=/var/tmp/f {calls} fsync 5")
    synced = guest.json("latency", "sync_function", "--comm", "calls")
    assert (synced["count"], synced["errors"]) == (5, 0)
    assert guest.json("latency", "ext4_sync_file", "--during", "sync_function",
                      "--comm", "calls")["count"] == 5
    assert guest.json("latency", "ttwu_do_activate")["count"] > 10

    check_unsafe_functions(guest)
    check_block_io(guest)


def check_with_kprobes(guest):
    """The module has no BTF, so fentry cannot reach it."""
    parameters = "/sys/module/probed/parameters"
    guest.sh(f"echo 3 >{parameters}/depth")
    nested = guest.json("latency", "probed_nest", "--slowest")
    lengths = [call["duration_ns"] for call in nested["slowest"]]
    assert nested["count"] == 3
    assert all(outer - inner >= 20 * MS for outer, inner in zip(lengths, lengths[1:] + [0]))

    guest.sh(f"echo 600000 >{parameters}/pause_ms; (echo 1 >{parameters}/depth) >/dev/null 2>&1 &")
    (call,) = guest.wait_until(lambda: guest.json("latency", "probed_nest")["in_flight_calls"])
    assert "probed_nest" in call["frames"]
    guest.sh(f"kill -9 {call['pid']}")
    ended = guest.wait_until(lambda: (c := guest.json("latency", "probed_nest"))["count"] == 4 and c)
    assert ended["in_flight"] == 0 and ended["max_ns"] < 600_000 * MS


def check_unsafe_functions(guest):
    for name in ("_raw_spin_lock_irqsave", "kfree"):
        refusal = guest.ctl("probe", "add", f"func:{name}", check=False)
        assert refusal.returncode == 1 and "unsafe" in refusal.stderr


def check_block_io(guest):
    device = guest.sh("""
        truncate -s 8M /run/disk
        losetup --find --show /run/disk
    """).stdout.strip()
    try:
        guest.sh(f"""
            cp /bin/dd /run/planted
            /run/planted if=/dev/zero of={device} bs=4k count=20 oflag=direct
            /run/planted if={device} of=/dev/null bs=4k count=30 iflag=direct
        """)
    finally:
        rows = by(guest, "block_io", "dev", "op", flags=("--comm", "planted"))
        guest.sh(f"losetup -d {device}")
    name = device.removeprefix("/dev/")
    assert (rows[name, "write"]["count"], rows[name, "read"]["count"]) == (20, 30)
    assert guest.json("latency", "block_io")["unmatched"] <= 1


def test_a_user_function_is_timed_and_its_file_may_be_overwritten(guest):
    """Under the unit's capabilities, on a file that is not root's."""
    calls = guest.workload("calls")
    guest.sh(f"install -o nobody {calls} /tmp/deployed")
    guest.start_profd(QUIET + "defaults = no\nprobes = func:/tmp/deployed:leave\n")
    assert states(guest, "leave")["leave"]["reason"] == ""
    guest.sh("/tmp/deployed jump")
    left = guest.json("latency", "leave")
    assert (left["count"], left["unmatched"], left["in_flight"]) == (1, 1, 0)
    guest.sh(f"cp /bin/gzip /tmp/deployed; /tmp/deployed <{calls} | gunzip | cmp - {calls}")
    guest.sh(f"cp {calls} /tmp/deployed")
    guest.wait_until(lambda: guest.sh("/tmp/deployed jump") and guest.json("latency", "leave")["count"] > 1)


@pytest.mark.usually_on("6.12")
def test_a_probed_program_under_a_seccomp_filter_runs_as_it_does_unprobed(guest, tmp_path):
    """From Linux 6.11 on, a return probe would make a system call."""
    run([require("gcc"), "-O2", TOP / "tests/workloads/probed/shapes.c", "-o", tmp_path / "shapes"])
    shapes = guest.put(tmp_path / "shapes")
    guest.start_profd(QUIET + f"defaults = no\nprobes = func:{shapes}:with_cold_part\n")
    assert states(guest, "with_cold_part")["with_cold_part"]["state"] == "watched"
    guest.sh(f"test \"$({shapes} filtered)\" = '{run([tmp_path / 'shapes', 'filtered']).stdout.strip()}'")
    assert guest.json("latency", "with_cold_part")["count"] == 100
