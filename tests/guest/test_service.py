"""The main job on a whole machine: systemd, the hardened unit, NFS, and a member of the group."""
import re

import pytest
from harness import wait_until
from harness.guest import FOR_EMULATION

SPIN = "timeout 2 sh -c 'while :; do :; done' || :"


def add_user(guest, name, groups=""):
    guest.sh(f"id {name} || useradd -M {'-G ' + groups if groups else ''} {name}")
    return name


@pytest.mark.timing
@pytest.mark.usually_on("6.12")
def test_the_four_commands_work_for_root_and_for_a_member(guest):
    guest.sh("rm -rf /var/lib/profd /etc/profd; systemctl enable --now profd")
    try:
        mount = guest.mount_nfs()
        guest.wait_until(lambda: guest.json("probe", "list", "nfs_fsync")["probes"][0]["state"] == "watched")
        guest.sh(f"for i in 1 2 3 4 5; do dd if=/dev/zero of={mount}/f bs=64k count=8 conv=fsync; done")
        for user in (None, add_user(guest, "member", "profd")):
            top = guest.json("top", "--kernel", user=user)
            assert top["rows"] and all(row["kernel"] for row in top["rows"])
            assert sum(row["samples"] for row in top["rows"] if row["symbol"].startswith("[")) < top["samples"] / 10
            assert guest.json("latency", "nfs_fsync", user=user)["count"] == 5
            assert "p99" in guest.ctl("latency", "nfs_fsync", user=user).stdout
            folded = guest.ctl("dump", "--since", "10m", user=user).stdout
            assert re.search(r";do_syscall_64_\[k\];.* \d+$", folded, re.M) and "ffffffff" not in folded
        status = guest.json("status")
        assert {collector["state"] for collector in status["collectors"]} == {"running"}
        refused = guest.ctl("top", user=add_user(guest, "outsider"), check=False)
        assert refused.returncode == 1 and "group" in refused.stderr
    finally:
        guest.sh("systemctl disable profd")


@pytest.mark.usually_on("6.1")
def test_the_service_reloads_restarts_and_stays_stopped(guest):
    guest.start_profd(config="interval = 1s\nbudget = off\n" + FOR_EMULATION)
    guest.wait_until(lambda: guest.sh(SPIN) and guest.json("top", "--comm", "sh")["samples"] > 50)
    before = guest.json("top", "--comm", "sh")["samples"]

    guest.sh(f"echo 'frequency = 49\n{FOR_EMULATION}' >/etc/profd/profd.conf; systemctl reload profd")
    guest.sh("until profctl status --json | jq -e '.frequency == 49'; do sleep 0.2; done")
    guest.sh("echo 'frequency = fast' >/etc/profd/profd.conf; ! systemctl reload profd")
    assert guest.json("status")["frequency"] == 49

    guest.sh("rm /etc/profd/profd.conf; systemctl stop profd")
    refused = guest.ctl("status", check=False)
    assert refused.returncode == 1 and "systemctl" in refused.stderr
    assert guest.sh("systemctl is-active profd profd.socket", check=False).stdout.split() == ["inactive"] * 2

    guest.sh("systemctl start profd.socket; ! systemctl is-active profd")
    assert guest.json("top", "--comm", "sh")["samples"] >= before


@pytest.mark.wide
@pytest.mark.usually_on("6.1")
def test_the_service_keeps_the_intervals_that_wait_when_it_is_killed(guest):
    guest.start_profd(config="interval = 1s\nwrite_interval = 1h\n")
    until = wait_until(lambda: guest.json("status")["spooled_until_ns"], timeout=60)
    assert guest.json("status")["store"]["until_ns"] < until
    before = guest.json("top", "--since", "1d", "--until", f"@{until / 1e9 - 0.01}")
    guest.sh("systemctl kill --kill-whom=main --signal=KILL profd\n"
             "until [ $(systemctl show --value -p NRestarts profd) = 1 ] && systemctl is-active profd; do sleep 1; done", timeout=120)
    after = guest.json("top", "--since", "1d", "--until", f"@{until / 1e9 - 0.01}")
    assert after["observed_ns"] == before["observed_ns"]


@pytest.mark.wide
@pytest.mark.usually_on("6.1")
def test_the_watchdog_is_fed(guest):
    drop_in = "/run/systemd/system/profd.service.d"
    guest.sh(f"mkdir -p {drop_in}; printf '[Service]\\nWatchdogSec=9\\n' >{drop_in}/w.conf; systemctl daemon-reload")
    try:
        guest.start_profd()
        show = "systemctl show --value -p WatchdogTimestampMonotonic profd"
        guest.sh(f'for i in 1 2; do last=$({show}); while [ "$({show})" = "$last" ]; do sleep 1; done; done', timeout=30)
        assert guest.sh("systemctl show --value -p NRestarts profd").stdout.strip() == "0"
    finally:
        guest.sh(f"rm -r {drop_in}; systemctl daemon-reload")
