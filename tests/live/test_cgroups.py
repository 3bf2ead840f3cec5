"""Cgroup names and accounts, against the kernel's own files."""

from pathlib import Path

import pytest

from harness import wait_until, workload
from harness.steal import Stopwatch
from live.churn import check_churn, known


def rows_by(d, key, *args):
    return {row[key]: row for row in d.json("cgroups", "-n", "0", *args)["rows"]}


@pytest.mark.sanitize
@pytest.mark.timing
def test_cpu_agrees_with_cpu_stat_and_so_does_the_profile(daemon, cgroup):
    old = cgroup.child("app.slice/old.service")
    old.run([workload("contender"), "cpu", "0.3"])
    before = old.cpu_ns()
    d = daemon("--interval", "1s", "--frequency", "997", config="budget = 0")
    new = cgroup.child("app.slice/new.service")
    watch = Stopwatch()
    jobs = [old.spawn([workload("contender"), "cpu", "3"]),
            new.child("worker").spawn([workload("contender"), "cpu", "2"])]
    assert [job.wait() for job in jobs] == [0, 0]
    stolen = watch.stolen_ns()  # The timer counts some of it, and cpu.stat none.

    rows = rows_by(d, "cgroup")
    for group, unit, used in (old, "old", old.cpu_ns() - before), (new, "new", new.cpu_ns()):
        row = rows[group.name]
        assert row["unit"] == f"{unit}.service" and not row["cpu_sampled"]
        assert row["cpu_ns"] == pytest.approx(used, rel=0.001)
        assert row["user_ns"] + row["kernel_ns"] == pytest.approx(used, rel=0.01)
        assert row["hottest"] == "burn" and row["cpu_pressure_ns"] is not None
        assert 0.95 * used <= d.json("top", "--unit", unit)["total_ns"] <= 1.05 * used + stolen
        assert d.json("top", "--cgroup", group.name)["total_ns"] == row["sampled_ns"]
    assert rows[f"{cgroup.name}/app.slice"]["cpu_ns"] == pytest.approx(
        rows[old.name]["cpu_ns"] + rows[new.name]["cpu_ns"], rel=0.001)
    assert set(rows_by(d, "unit", "--by", "unit")) == {"old.service", "new.service"}


@pytest.mark.sanitize
@pytest.mark.timing
def test_a_cgroup_that_is_gone_has_its_name_and_its_time(daemon, cgroup):
    d = daemon("--interval", "5m", "--frequency", "997", config="budget = 0")
    brief = cgroup.child("brief.service")
    brief.run([workload("contender"), "cpu", "1"])
    used = brief.cpu_ns()
    brief.remove()
    row = rows_by(d, "cgroup")[brief.name]
    assert row["unit"] == "brief.service"
    assert row["cpu_ns"] == pytest.approx(used, rel=0.1)


def test_no_short_window_shows_a_parent_below_its_child(daemon, cgroup):
    # The parent's past is in the kernel, so cpu.stat divides its time otherwise than the child's.
    parent = cgroup.child("parent")
    parent.child("past").run("timeout 1 cat /dev/zero >/dev/null || true")
    d = daemon()
    since = d.json("cgroups")["until"]
    for i in range(8):
        child = parent.child(f"child{i}")
        child.run([workload("contender"), "cpu", "0.02"] if i % 2 else "head -c 300M /dev/zero >/dev/null")
        reply = d.json("cgroups", "--since", since, "-n", "0")
        since, rows = reply["until"], {row["cgroup"]: row for row in reply["rows"]}
        for key in "cpu_ns", "user_ns", "kernel_ns":
            assert rows[cgroup.name][key] >= rows[parent.name][key] >= rows[child.name][key]
        assert rows[child.name]["cpu_ns"] > 0


def test_short_lived_cgroups_are_named_and_then_forgotten(daemon):
    check_churn(daemon, 2000)


def test_a_daemon_that_missed_events_catches_up(daemon, cgroup):
    d = daemon(config="preset = small")
    d.run(["kill", "-STOP", str(d.pid)])
    try:
        wait_until(lambda: all("T (stopped)" in status.read_text()
                               for status in Path(f"/proc/{d.pid}/task").glob("*/status")))
        for i in range(300):
            last = cgroup.child(f"{i:0200}")
    finally:
        d.run(["kill", "-CONT", str(d.pid)])
    last.run([workload("contender"), "cpu", "0.5"])
    wait_until(lambda: rows_by(d, "cgroup")[last.name]["cpu_ns"] == last.cpu_ns())
    assert d.json("status")["tallies"]["cgroups"]["events_dropped"] > 0 and known(d) == 301


def test_more_busy_cgroups_than_a_drain_reads_are_all_accounted_for(daemon, cgroup):
    d = daemon("--interval", "5m")
    groups = [cgroup.child(f"g{i}") for i in range(150)]
    for group in groups:
        group.run(["true"])

    def all_exact():
        rows = rows_by(d, "cgroup")
        return all(rows.get(group.name, {}).get("cpu_ns") == group.cpu_ns() for group in groups)

    wait_until(all_exact, timeout=60, interval=0.5)


def test_labels_need_no_accounts_and_a_reload_starts_them(daemon, cgroup):
    d = daemon(config="[cgroups]\nenabled = no\n")
    group = cgroup.child("quiet.service")
    group.run([workload("contender"), "cpu", "0.5"])
    answer = d.json("cgroups", "--unit", "quiet")
    assert [row["cpu_sampled"] for row in answer["rows"]] == [True]
    assert any("accounts of cgroups were off" in notice for notice in answer["notices"])

    before = group.cpu_ns()
    d.reload(config="")
    wait_until(lambda: "with accounts" in d.ctl("status").stdout)
    group.run([workload("contender"), "cpu", "0.3"])
    wait_until(lambda: rows_by(d, "cgroup")[group.name]["cpu_ns"] == group.cpu_ns() - before)


def test_a_hostile_cgroup_name_stays_text(daemon, cgroup):
    d = daemon()
    cgroup.child('a b;"<script>\x1b[31m\udcff.service').run([workload("contender"), "cpu", "0.3"])
    for view in [], ["--tree"], ["--by", "unit"]:
        text = d.ctl("cgroups", *view).stdout
        assert r'a b;"<script>\x1b[31m\xff.service' in text and "\x1b" not in text
    assert r'a b;"<script>\x1b[31m\xff.service' in rows_by(d, "unit")


def test_resctrl_figures_reach_the_table_and_the_group_goes_on_exit(daemon, cgroup, tmp_path):
    root = tmp_path / "resctrl"
    (root / "mon_groups/theirs").mkdir(parents=True)
    watched = cgroup.child("watched")
    sleeper = watched.spawn(["sleep", "600"])
    d = daemon("--interval", "1s",
               config=f"[cgroups]\nresctrl = {watched.name}\nresctrl_root = {root}\n")
    (group,) = wait_until(lambda: list(root.glob("mon_groups/profd-*")))
    files = {group / "tasks": "", group / "mon_data/mon_L3_00/llc_occupancy": "3000\n",
             group / "mon_data/mon_L3_00/mbm_total_bytes": "Unavailable\n"}
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    row = wait_until(lambda: next((row for row in rows_by(d, "cgroup").values()
                                   if row["cache_bytes"]), None))
    assert (row["cgroup"], row["cache_bytes"], row["traffic_bytes"]) == (watched.name, 3000, None)
    wait_until(lambda: (group / "tasks").read_text() == f"{sleeper.pid}\n")
    assert "resctrl monitors 1 of 1" in d.ctl("status").stdout

    # The kernel would remove these along with the group.
    d.run(f"rm -r {group}/*")
    d.stop()
    assert [path.name for path in root.glob("mon_groups/*")] == ["theirs"]
