"""Real OOM kills, systemd's restarts, the kernel's log and a disk, under the hardened unit."""

import json
import re

import pytest
from harness import wait_until
from harness.guest import FOR_EMULATION

MB = 2**20
CONFIG = "interval = 2s\nbudget = off\n" + FOR_EMULATION + "".join(
    f"[{name}]\nenabled = no\n" for name in ("cpu", "latency", "locks", "waits"))


def events(guest, kind, *filters, **who):
    return guest.json("events", "--kind", kind, *filters, **who)["rows"]


def main_pid(guest):
    return guest.sh("systemctl show --value -p MainPID profd").stdout


def wait_for_names(guest):
    """A first hoarder, held back by MemoryHigh, lives until profd has read the program."""
    guest.sh(["systemd-run", "--collect", "--unit", "first", "-p", "MemoryHigh=32M", "-p", "MemorySwapMax=0",
              guest.workload("hoarder")])
    guest.wait_until(lambda: any("hoard" in stack["frames"] for row in guest.json("memory", "--unit", "first")["rows"]
                                 for stack in row["stacks"]))
    guest.sh("systemctl stop first")


def hoard(guest, unit, *properties):
    wait_for_names(guest)
    guest.sh(["systemd-run", "--wait", "--unit", unit, *properties, guest.workload("hoarder")], check=False, timeout=300)
    [kill] = events(guest, "oom-kill", "--unit", unit)
    assert kill["comm"] == "hoarder" and "hoard" in kill["frames"]
    assert kill["grew"][0]["pid"] == kill["pid"]
    assert kill["grew"][0]["grown_bytes"] == pytest.approx(kill["rss_bytes"], rel=0.25)
    return kill


@pytest.mark.usually_on("6.12")
def test_an_oom_kill_a_restart_loop_and_a_kernel_warning_are_events(guest):
    guest.start_profd(config=CONFIG)
    guest.sh("systemd-run --unit looping -p Restart=always -p RestartSec=100ms -p StartLimitIntervalSec=10min sh -c 'exit 3'")
    kill = hoard(guest, "limited", "-p", "MemoryMax=64M", "-p", "MemorySwapMax=0")
    assert (kill["detail"], kill["limit_bytes"]) == ("/system.slice/limited.service", 64 * MB)
    assert kill["rss_bytes"] == pytest.approx(64 * MB, rel=0.1)
    opened = ["journalctl", "-o", "json", "MESSAGE_ID=6f3c1d0b8a2e4f57b1d94c7e52a08e31", "PROFD_UNIT=limited.service"]
    entry = json.loads(guest.wait_until(lambda: guest.sh(opened).stdout.splitlines())[-1])
    assert (entry["PROFD_KIND"], entry["PROFD_STATE"], entry["PRIORITY"]) == ("oom-kill", "opened", "4")
    assert "hoarder" in entry["PROFD_CAUSE"] and f"incident {entry['PROFD_INCIDENT']} opened" in entry["MESSAGE"]
    [loop] = guest.wait_until(lambda: events(guest, "restart-loop", "--unit", "looping"))
    assert loop["detail"] == "exit status 3"

    guest.allow_kernel_message("planted by a test|WARNING|cut here|Call Trace")
    guest.sh(f"insmod {guest.build_module('tests/guest/modules/warn')}; rmmod warn")
    guest.sh("echo '<3>BUG: forged by a program' >/dev/kmsg; id member || useradd -M -G profd member")
    guest.allow_kernel_message("forged by a program")
    [warning] = events(guest, "kernel-warning")
    assert warning["detail"] == "a warning" and any("warn_init" in line for line in warning["log"])
    assert [row["log"] for row in events(guest, "kernel-warning", user="member")] == [[]]
    guest.sh("cd /tmp; rm -f member.profd; profctl snapshot -o member.profd", user="member")
    assert [row["log"] for row in events(guest, "kernel-warning", "--file", "/tmp/member.profd")] == [[]]


@pytest.mark.wide
def test_profd_survives_the_machine_running_out_of_memory(guest):
    guest.start_profd(config=CONFIG)
    before = main_pid(guest)
    kill = hoard(guest, "unlimited")
    memory = guest.json("machine", "memory")
    assert (kill["detail"], kill["limit_bytes"]) == ("", memory["memory_total_bytes"])
    assert kill["rss_bytes"] > memory["memory_total_bytes"] / 2
    assert next(row for row in memory["series"] if row["name"] == "used")["peak"] > 60
    assert main_pid(guest) == before


@pytest.mark.wide
def test_a_disk_lost_packets_a_hung_task_and_a_hung_mount(guest):
    def figure(group, device, name):
        reply = guest.json("machine", group)
        row = next(row for row in reply["series"] if (row["device"], row["name"]) == (device, name))
        return row["value"] * (1 if row["level"] else reply["observed_ns"] / 1e9)

    device = guest.sh("""truncate -s 64M /run/disk; mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 /run/disk
                         mkdir -p /mnt/disk; mount -o loop /run/disk /mnt/disk; findmnt -no SOURCE /mnt/disk""").stdout.strip()
    nfs = guest.mount_nfs()
    guest.sh(f"mkdir -p {nfs}/below; mount -t tmpfs -o size=4m below {nfs}/below; head -c 3M /dev/zero >{nfs}/below/f")
    guest.start_profd(config=CONFIG)
    try:
        guest.sh("dd if=/dev/zero of=/mnt/disk/f bs=1M count=40 oflag=direct; sync -f /mnt/disk")
        assert figure("disk", device.removeprefix("/dev/"), "written") == pytest.approx(40 * MB, rel=0.05)

        guest.sh(f"""nft add table inet lose; nft add chain inet lose in '{{ type filter hook input priority 0; }}'
                     nft add rule inet lose in tcp dport 2049 drop; timeout -s KILL 4 stat -f {nfs} || :""")
        assert figure("network", "", "tcp_retransmits") > 0.99
        used = int(guest.sh("df --output=pcent /mnt/disk").stdout.split()[1].rstrip("%"))
        assert figure("filesystem", "/mnt/disk", "full") == pytest.approx(used, abs=1)

        guest.allow_kernel_message("blocked for more than|Call Trace|hung_task")
        guest.sh("sysctl kernel.hung_task_timeout_secs=2; fsfreeze -f /mnt/disk; touch /mnt/disk/g &")
        hung = wait_until(lambda: events(guest, "hung-task", "--comm", "touch"), timeout=60)[0]
        assert re.fullmatch(r"INFO: task touch:\d+ blocked for more than \d+ seconds\.", hung["log"][0])
        assert not guest.json("machine")["notices"]
    finally:
        guest.close()
