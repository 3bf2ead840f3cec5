"""The accounts of processes on older kernels, under systemd, for the whole machine."""
import json

import pytest
from harness.guest import FOR_EMULATION


@pytest.mark.usually_on("6.1")
def test_accounts_agree_with_wait4_and_scripts_are_named_across_mounts(guest):
    guest.start_profd("budget = off\ninterval = 1h\n" + FOR_EMULATION)
    guest.sh("mkdir -p /run/jobs/deep; echo 'sleep 600' >/run/jobs/deep/job.sh; mkdir -p /var/tmp/known")
    guest.sh("systemd-run -q -u nightly -p PrivateTmp=yes -p WorkingDirectory=/run/jobs bash deep/job.sh secret")
    guest.sh("until pgrep -xf 'sleep 600'; do sleep 0.1; done")
    # On one CPU, or a child that has woken its parent would be charged for as long as the emulator then runs the other.
    truths = map(json.loads, guest.sh(["taskset", "1", guest.workload("family"), "known", "/var/tmp/known"]).stdout.splitlines())
    guest.sh("systemctl stop nightly; sleep 1")  # An emulated kernel is slow to free a task.
    reply = guest.json("ps", "--limit", "0")
    rows = {row["pid"]: row for row in reply["rows"]}
    for truth in truths:
        row = rows[truth["pid"]]
        for key in ("comm", "read_bytes", "written_bytes", "minor_faults", "peak_rss_bytes"):
            assert row[key] == truth[key], (key, truth, row)
        assert truth["cpu_ns"] - 5e3 <= row["cpu_ns"] <= truth["cpu_ns"] + 100e6, (truth, row)
    assert {(row["command"], row["parent"]) for row in rows.values() if row["unit"] == "nightly.service"} == \
        {("bash job.sh", "systemd"), ("sleep", "bash job.sh")}
    resident = int(guest.sh("cut -d' ' -f2 /proc/1/statm").stdout) * 4096
    assert rows[1]["rss_bytes"] == pytest.approx(resident, rel=0.1) and reply["lost"] == 0
    assert any(row["command"].startswith("kworker/") and row["parent_pid"] == 2 for row in rows.values())
    assert {entry["state"] for entry in guest.json("status")["collectors"]} == {"running"}
