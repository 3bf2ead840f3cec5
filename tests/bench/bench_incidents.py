"""What the search for incidents costs, how fast it answers, and how often it is wrong when all is well."""

import os
import time

import pytest

from bench.bench_machine import cpu_ns
from bench.bench_store import DAY, NS, fourteen_days, median_ms
from cli.stories import Process, behind, intervals, record, waiting
from harness import TOP, require
from scenes import servers
from scenes.score import SEED
from scenes.stage import HostStage

HARMLESS_SECONDS = int(os.environ.get("HARMLESS_SECONDS", 7200))
COST_SECONDS, COST_SERVICES = 30, 50
INTERVALS_IN_ONE = 50  # Intervals of 200 ms stand for the usual 10 s, so that there are enough.


def idle(s):
    s.start("sleeper", ["sleep", "infinity"])


def steady(s):
    s.staged("get", threads=1, target=servers.nginx(s, 60_000))
    s.staged("ask", target=servers.redis(s)[1])
    s.staged("mutex", work_us=500)
    servers.postgres(s)


def bursty(s):
    """Five times the traffic for a few seconds, and short jobs, at uneven times."""
    address = servers.nginx(s, 60_000)
    s.staged("get", threads=1, target=address)
    burst = s.staged("get", threads=1, pause_ms=1000, target=address)
    s.start("bursts", f"""RANDOM={s.between(1, 9999)}
        while sleep $((5 + RANDOM % 90)); do timeout $((1 + RANDOM % 8)) ./{burst.name} get 4 50000 0 0 {address} || true; done""")
    s.start("jobs", f"""RANDOM={s.between(1, 9999)}
        while sleep $((20 + RANDOM % 200)); do tar -cC {TOP} daemon docs | xz >archive; sync archive; done""")


def compiling(s):
    """Builds on every CPU, with pauses. At the lowest priority they leave the other loads alone."""
    s.start("builds", ["nice", "-n", 19, "bash", "-c", f"""cd {TOP}; while sleep $((70 + RANDOM % 60)); do
        ls lib/*.c daemon/store/*.c daemon/query/*.c |
            xargs -P {os.cpu_count()} -n 1 {require("gcc")} -O2 -D_GNU_SOURCE -I. -c -o /dev/null; done"""])


@pytest.mark.timeout(HARMLESS_SECONDS + 600)
def bench_false_incidents(daemon, cgroup, report, capsys):
    """The four loads run side by side, each with its own daemon, for $HARMLESS_SECONDS."""
    stages = {load: HostStage(load.__name__, SEED, daemon, cgroup) for load in (idle, steady, bursty, compiling)}
    for load, stage in stages.items():
        stage.daemon.start()
        stage.start_background()
        load(stage)
    time.sleep(HARMLESS_SECONDS)
    for stage in stages.values():
        rows = stage.incidents()
        assert stage.json("status")["incidents"]["services"], "no service was judged"
        with capsys.disabled():
            for row in rows:
                print(f"\n{stage.name}: {stage.ctl('explain', row['id'])}")
        report(f"false incidents in {HARMLESS_SECONDS / 60:.0f} min: {stage.name}", len(rows), at_most=0)


def bench_cost_of_detection(daemon, cgroup, report, workload):
    """Two daemons watch the same services, and one of them looks for incidents."""
    daemons = {enabled: daemon("--interval", "200ms", config=f"budget = off\n[incidents]\nenabled = {enabled}\n"
                               "warm_up = 3s\nboost = no\n") for enabled in ("yes", "no")}
    for number in range(COST_SERVICES):
        cgroup.child(f"{number}.service").spawn([workload("staged"), "mutex", 2, 100_000, 300, 0, ""])
    time.sleep(10)
    assert daemons["yes"].json("status")["incidents"]["services"] >= COST_SERVICES
    before = {enabled: cpu_ns(d) for enabled, d in daemons.items()}
    time.sleep(COST_SECONDS)
    added_ns = (cpu_ns(daemons["yes"]) - before["yes"]) - (cpu_ns(daemons["no"]) - before["no"])
    report(f"incidents: detection for {COST_SERVICES} services, at 10 s intervals",
           100 * added_ns / INTERVALS_IN_ONE / (COST_SECONDS * NS * os.cpu_count()), "% of the machine", at_most=0.02)


def troubled_fortnight(second):
    """Ten services. About every seven hours a job locks one of them out, for ten minutes."""
    services = [Process(f"service{n}", 100 + n, {"main;handle;parse": 0.1, "main;handle;render": 0.2}, born=-15 * DAY)
                for n in range(10)]
    number, phase = divmod(second, 7 * 3600 + 1200)
    if phase < 600:
        job = Process("backup", 2000 + number, {"main;copy_all": 0.05}, born=second - phase)
        services[number % 10].waits = [waiting(4, "file lock", blocker=behind(job, "main;copy_all", "file lock"))]
        services.append(job)
    return services


def bench_incidents_over_fourteen_days(daemon, report, tmp_path):
    """This store has incidents, and the next has the bulk of a busy machine's samples."""
    d = daemon("--no-collect", state_dir=record(tmp_path, intervals(troubled_fortnight, -14 * DAY, 0, step=300)))
    rows = d.json("incidents", "--since", "15d", "--limit", "0")["rows"]
    assert len(rows) >= 40
    report(f"incidents: listing {len(rows)} in 14 days", median_ms(lambda: d.ctl("incidents", "--since", "15d")), "ms", at_most=100)
    report("incidents: explain of one of those", median_ms(lambda: d.ctl("explain", rows[0]["id"])), "ms", at_most=500)


def bench_no_incidents_in_fourteen_days_of_16_cores(daemon, report, tmp_path):
    fourteen_days(tmp_path / "large")
    large = daemon("--no-collect", state_dir=tmp_path / "large")
    report("incidents: finding none in 14 days of 16 cores", median_ms(lambda: large.ctl("incidents", "--since", "15d")),
           "ms", at_most=100)
    report("incidents: explain of five minutes of 16 cores", median_ms(lambda: large.ctl("explain")), "ms", at_most=500)
