"""Processes, interpreters, locks, incidents, cgroups, modules and CPUs come and go; memory and descriptors stay flat."""
import json
import os
import statistics
import time

SECONDS = int(os.environ.get("SOAK_SECONDS", 3600))

CHURN = r"""
churn() { (while :; do eval "$1" || :; done >/dev/null 2>&1 &); }
churn 'n=$((n + 1)); cp /bin/sh /tmp/sh$n; echo $n >>/tmp/sh$n
       /tmp/sh$n -c "i=0; while [ \$i -lt 3000 ]; do i=\$((i + 1)); done"; rm /tmp/sh$n'
churn 'n=$((n + 1)); mkdir /sys/fs/cgroup/soak$n
       sh -c "echo \$\$ >/sys/fs/cgroup/soak$n/cgroup.procs; ls -R /usr/share"; rmdir /sys/fs/cgroup/soak$n'
churn 'modprobe nf_conntrack; sleep 2; rmmod nf_conntrack; sleep 2'
churn 'echo 0 >/sys/devices/system/cpu/cpu1/online; sleep 2; echo 1 >/sys/devices/system/cpu/cpu1/online; sleep 5'
churn 'dd if=/dev/zero of=/var/tmp/soak bs=64k count=4 conv=fsync; sleep 1'
ln -s "$(command -v flock)" /tmp/turn  # Under its own name, its waits would pass for those of the planted lock.
ask() { /tmp/turn --shared /tmp/asking profctl "$@"; }
churn 'profctl probe add syscall:openat --for 3s; ask top; ask latency; ask metrics; sleep 10'
churn 'n=$((n + 1)); python3 -IS /tmp/generated.py $n; sleep 2'
churn 'n=$((n + 1)); touch /tmp/lock$n; flock /tmp/lock$n sleep 4 & sleep 1; flock /tmp/lock$n cat /dev/null; wait; rm /tmp/lock$n'
churn 'n=$((n + 1)); systemd-run --wait --collect --unit hog$n -p MemoryMax=8M -p MemorySwapMax=0 tail /dev/zero; sleep 70'
churn 'ask incidents; ask explain; ask blockers; ask memory; ask ps; sleep 30'
"""
GENERATED = r"""
cat >/tmp/generated.py <<'END'
import sys
for i in range(20):
    name = f"generated_{sys.argv[1]}_{i}"
    exec(f"def {name}():\n for _ in range(30000): pass\n{name}()")
END
"""


def test_an_hour_of_churn_leaves_memory_and_descriptors_flat(fresh_guest):
    guest = fresh_guest()
    guest.start_profd(config="budget = off\n")
    pid = guest.json("status")["pid"]
    guest.sh(GENERATED + CHURN)

    def memory_bytes(*wrapper):
        status = json.loads(guest.sh([*wrapper, "profctl", "status", "--json"]).stdout)
        assert status["pid"] == pid and not status["write_error"]
        return status["rss_bytes"] - status["helper_rss_bytes"] + status["map_bytes"]

    # A query in progress takes more as history grows, so a leak shows only between queries.
    memory, between_queries, descriptors, end = [], [], [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        time.sleep(SECONDS / 60)
        memory.append(memory_bytes())
        between_queries.append(memory_bytes("/tmp/turn", "/tmp/asking"))
        descriptors.append(int(guest.sh(f"ls /proc/{pid}/fd | wc -l").stdout))
        print(f"{memory[-1] / 2**20:.1f} MB, {between_queries[-1] / 2**20:.1f} between queries; {descriptors[-1]} descriptors", flush=True)

    def growth(figures):
        """From the middle third, when caches have filled, to the last."""
        third = len(figures) // 3
        return statistics.median(figures[-third:]) - statistics.median(figures[third:-third])

    assert growth(between_queries) < 2 << 20 and max(memory + between_queries) < 64 << 20
    assert growth(descriptors) <= 8
    assert guest.json("top", "--since", "1m")["samples"] > 1000
    recent = ("--since", "10m", "--limit", "0")
    assert any(row["symbol"].startswith("generated_") for row in guest.json("top", "--comm", "python3", *recent)["rows"])
    assert guest.json("blockers", "--comm", "flock", *recent)["rows"]
    assert any(row["kind"] == "oom-kill" for row in guest.json("incidents")["rows"])
