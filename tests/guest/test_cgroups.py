"""Units, controllers and containers under real systemd, and a host with cgroup v1 only."""

import pytest
from harness.guest import FOR_EMULATION
from live.storing import away_from_the_hour

ID = "0123456789abcdef" * 4
# Samples keep the container's name as it was at their drain, so none comes before the first query.
CONFIG = "budget = 0\ninterval = 1h\n[locks]\nenabled = no\n[latency]\nenabled = no\n" + FOR_EMULATION


@pytest.mark.usually_on("6.1")
@pytest.mark.timing
def test_units_containers_throttling_and_memory(guest):
    away_from_the_hour(60)
    guest.start_profd(CONFIG)
    burn = f"{guest.workload('contender')} cpu"
    guest.sh(f"""
        mkdir -p /var/lib/docker/containers/{ID}
        echo '{{"Name": "/web"}}' >/var/lib/docker/containers/{ID}/config.v2.json
        systemd-run -q --scope --unit docker-{ID} {burn} 1
        systemd-run -q --unit capped -p CPUQuota=20% sh -c '{burn} 2; touch /run/capped; sleep 600'
        until rm /run/capped 2>/dev/null; do sleep 0.2; done
        rm -r /var/lib/docker""")

    def caught_up():
        """The service starts its sleep on a ration, and a cgroup may be read a drain late."""
        rows = {row["unit"]: row for row in guest.json("cgroups", "--by", "unit", "-n", "0")["rows"]}
        stat = dict(map(str.split, guest.sh("cat /sys/fs/cgroup/system.slice/capped.service/cpu.stat").stdout.splitlines()))
        return rows["capped.service"]["cpu_ns"] == int(stat["usage_usec"]) * 1000 and (rows, stat)

    try:
        rows, stat = guest.wait_until(caught_up)
    finally:
        guest.sh("systemctl stop capped")
    capped = rows["capped.service"]
    assert capped["throttled_ns"] == pytest.approx(int(stat["throttled_usec"]) * 1000, rel=0.2)
    assert capped["throttled_ns"] > 0 and capped["memory_bytes"] > 0
    assert rows[f"docker-{ID}.scope"]["container"] == "web"
    guest.wait_until(lambda: guest.json("top", "--user", "--container", "web")["rows"][0]["symbol"] == "burn")


@pytest.mark.wide
@pytest.mark.kernels("6.1")
def test_a_host_with_cgroup_v1_only_gets_everything_else(fresh_guest):
    guest = fresh_guest(args="systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1")
    assert "cgroup2" not in guest.sh("cat /proc/mounts").stdout
    guest.start_profd("budget = 0\n")
    guest.sh([guest.workload("contender"), "cpu", "1"])
    status = guest.json("status")["collectors"]
    assert {collector["state"] for collector in status} == {"running"}, status
    assert "cgroup v1 only" in guest.ctl("status").stdout
    assert guest.json("top", "--user", "--comm", "contender")["rows"][0]["symbol"] == "burn"
    assert "cgroup v1 only" in guest.ctl("cgroups").stdout

    # The harness's own tidying finds leftover jobs through cgroup v2.
    guest.stop_profd()
    guest.check_kernel()
    guest.close()
