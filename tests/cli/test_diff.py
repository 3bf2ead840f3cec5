"""diff finds a planted change among seeded noise."""

import random
from xml.etree import ElementTree

import pytest

from cli.windows import SECOND, T0, at, by, interval, refusal, serve, span

MS = 10**6
STEADY = {f"steady{i}": mean for i, mean in enumerate([300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.01] * 4)}


def poisson(rng, mean):
    count, passed = 0, rng.expovariate(1)
    while passed < mean:
        count, passed = count + 1, passed + rng.expovariate(1)
    return count


def minute(rng, start, bad):
    """Everything is steady, except five things while it is `bad`."""
    cpu = {**STEADY, "spin_[k]": 3000 if bad else 60}
    waits = {"NFS": 900 if bad else 50, "disk": 100}
    locks = {"mmap_lock": 9000 if bad else 100, "zone.lock": 500}
    return interval(
        start, duration=60,
        cpu=[{"stack": f"main;{name}", "count": n} for name, mean in cpu.items()
             if (n := poisson(rng, mean))],
        waits=[{"comm": "web", "cause": cause, "stack": "wait_[k]", "count": (n := poisson(rng, mean)),
                "ns": n * 111 * MS} for cause, mean in waits.items()],
        locks=[{"class": name, "stack": "lock_[k]", "count": (n := poisson(rng, mean)), "ns": n * MS}
               for name, mean in locks.items()],
        timings=[{"probe": probe, "ns": int(ns * rng.lognormvariate(0, 0.5))}
                 for probe, ns in {"nfs_fsync": (80 if bad else 2) * MS, "nfs_getattr": MS}.items()
                 for _ in range(30)],
        machine={"value": [0, 0, 0, 0, 0, 0, SECOND + rng.randrange(50 * MS), (20 if bad else 1) * SECOND]})


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    """70 minutes, of which the last five are bad."""
    rng = random.Random(1)
    return serve(module_daemon, tmp_path_factory.mktemp("diff"),
                 [minute(rng, i * 60, i >= 65) for i in range(70)])


@pytest.mark.sanitize
def test_the_overview_ranks_what_changed_above_the_noise(d):
    diff = d.json("diff", "-n", 0)
    assert (span(diff), span(diff["base"])) == ((3900, 4200), (300, 3900))
    real = {(row["kind"], row["name"]): row for row in diff["rows"][:5]}
    assert set(real) == {("cpu", "[kernel] spin"), ("waits", "web NFS"), ("locks", "mmap_lock"),
                         ("latency", "nfs_fsync"), ("pressure", "io")}
    assert [row["noise"] for row in diff["rows"]] == [False] * 5 + [True] * (len(diff["rows"]) - 5)
    assert ("latency", "nfs_getattr") in [(row["kind"], row["name"]) for row in diff["rows"]]
    assert real["cpu", "[kernel] spin"]["change"] == pytest.approx(0.49, rel=0.05)
    call = real["latency", "nfs_fsync"]
    assert 20 < call["value"] / call["base"] < 80
    assert not diff["rebooted"] and not diff["new_kernel"]
    lines = d.ctl("diff", "-n", 0).stdout.splitlines()
    assert ["~" in line for line in lines if line.startswith("cpu")][:3] == [False, True, True]


def test_windows_of_different_length_are_normalised(d):
    diff = d.json("diff", "--signal", "cpu", "-n", 0)
    spin, changes = diff["rows"][0], [abs(row["change"]) for row in diff["rows"]]
    assert spin["symbol"] == "spin" and changes == sorted(changes, reverse=True)
    assert (spin["base"], spin["value"]) == pytest.approx((0.01, 0.5), rel=0.06)
    assert spin["change_ns"] == pytest.approx(0.49 * 300 * SECOND, rel=0.05)
    # What stayed the same in time has lost share.
    steady = next(row for row in diff["rows"] if row["symbol"] == "steady0")
    assert steady["noise"] and not steady["share_noise"] and steady["change_percent"] < -5
    shares = [abs(row["change_percent"]) for row in d.json("diff", "--rank", "share")["rows"]]
    assert shares == sorted(shares, reverse=True)


def test_chance_alone_is_almost_never_called_a_change(d):
    rows = [row for start in range(1800, 3900, 300)
            for row in d.json("diff", "-S", at(start), "-U", at(start + 300), "-n", 0)["rows"]]
    assert len(rows) > 200 and sum(not row["noise"] for row in rows) <= 2


@pytest.mark.parametrize("words, base", [
    (["--shift", "30m"], (1200, 1500)),
    (["--base-since", at(0), "--base-until", at(120)], (0, 120)),
    (["--base-since", at(2400)], (2400, 3000)),
    (["--base-since", at(3600)], (3600, 3900)),
    (["--base-until", at(900)], (600, 900)),
    ([], (0, 3000)),
])
def test_placing_the_baseline(d, words, base):
    assert span(d.json("diff", "-S", at(3000), "-U", at(3300), *words)["base"]) == base


def test_an_interval_on_the_border_is_on_one_side_only(d):
    diff = d.json("diff", "-S", at(3930))
    assert span(diff)[0] == span(diff["base"])[1] == 3900


def test_no_baseline_is_said_plainly(d):
    assert "There is no baseline" in d.ctl("diff", "--shift", "1d").stdout
    assert d.json("diff", "--shift", "1d")["rows"] == []


def test_two_filters_share_a_window_and_the_other_filters(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(0, cpu=[
        {"unit": "old.service", "stack": "parse", "count": 100},
        {"unit": "new.service", "stack": "parse", "count": 400},
        {"unit": "old.service", "stack": "gone", "count": 100},
        {"unit": "old.service", "stack": "read_[k]", "count": 900}])])
    diff = d.json("diff", "--signal", "cpu", "--user", "-u", "new", "--base-unit", "old")
    assert span(diff) == span(diff["base"])
    assert by(diff, "symbol", "change_ns") == {"parse": 3 * SECOND, "gone": -SECOND}
    assert by(diff, "symbol", "change_percent") == {"parse": 50, "gone": -50}


def test_two_runs_are_compared_by_their_totals(daemon, tmp_path):
    first, second = ((T0 + start) * 10 % 99999999 + 1 for start in (0, 1000))
    d = serve(daemon, tmp_path, [
        interval(0, repeat=3, cpu=[{"run": first, "stack": "f", "count": 100}]),
        interval(1000, cpu=[{"run": second, "stack": "f", "count": 100}])])
    diff = d.json("diff", "--signal", "cpu", "--run", second, "--base-run", first)
    assert by(diff, "symbol", "change_ns") == {"f": -2 * SECOND}


def test_a_new_kernel_a_reboot_steal_and_idle_waits_all_show_on_request(daemon, tmp_path):
    idle = {"comm": "db", "cause": "poll", "idle": "yes", "stack": "ep_poll_[k]"}
    d = serve(daemon, tmp_path, [
        interval(0, machine={"kernel": "6.1.1", "boot_id": "a"},
                 counters=[{"kind": "loss", "topic": "cpu", "name": "map full", "value": 3}]),
        interval(900, waits=[{**idle, "count": 900, "ns": 100 * SECOND}],
                 timings=[{"probe": "reclaim", "ns": 50 * MS, "count": 100}],
                 machine={"kernel": "6.1.2", "boot_id": "b", "value": [0, 0, 0, 5 * SECOND]})])
    assert "waits" not in by(d.json("diff"), "kind", "change")
    diff = d.json("diff", "--all")
    assert diff["new_kernel"] and diff["rebooted"]
    assert by(diff, "kind", "change") == {
        "steal": 0.5, "waits": 10, "latency": pytest.approx(50 * MS, rel=0.03)}
    text = d.ctl("diff", "--all").stdout
    for words in "from 6.1.1 to 6.1.2", "rebooted", "db, waiting in poll, select or epoll (idle)", "in the baseline, 3 events":
        assert words in text


def unit(name):
    return {"cgroup": f"/system.slice/{name}.service", "unit": f"{name}.service"}


def pressure(name, io_seconds):
    return {**unit(name), "value": [SECOND, SECOND, 0, None, 0, int(io_seconds * SECOND), 0]}


@pytest.fixture(scope="module")
def units(module_daemon, tmp_path_factory):
    """`web` begins to stall on I/O and to sleep, while the machine begins to stall for CPUs."""
    locks = [{**unit("web"), "class": f"lock{i}", "caller": "f+0x1", "count": 500, "ns": 40_000}
             for i in range(12)]
    sleep = {**unit("web"), "comm": "sleep", "cause": "sleep", "count": 200, "ns": 20 * SECOND}
    return serve(module_daemon, tmp_path_factory.mktemp("units"), [
        interval(0, accounts=[pressure("web", 0.1), pressure("db", 9)]),
        interval(900, accounts=[pressure("web", 4), pressure("db", 9)], locks=locks, waits=[sleep],
                 machine={"value": [0, 0, 0, 0, 0, 0, 7 * SECOND]})])


def test_the_pressure_is_that_of_the_unit_asked_about(units):
    def pressures(*words):
        return [(row["name"], row["cgroup"], row["base"], row["value"])
                for row in units.json("diff", *words)["rows"] if row["kind"] == "pressure"]

    assert pressures("-u", "web") == [("io", "/system.slice/web.service", 0.01, 0.4)]
    assert pressures("-u", "db") == []
    assert pressures() == pressures("--comm", "sleep") == [("cpu", "", 0, 0.7)]
    assert "web.service, stalled for I/O" in units.ctl("diff", "-u", "web").stdout
    assert "the whole machine, stalled for a CPU" in units.ctl("diff").stdout


def test_the_overview_lists_only_changes_that_matter_and_in_words(units):
    assert {row["kind"] for row in units.json("diff", "-u", "web")["rows"]} == {"waits", "pressure"}
    text = units.ctl("diff", "-u", "web").stdout
    assert "sleep, asleep on a timer" in text and "12 more changes are too small" in text
    rows = units.json("diff", "-u", "web", "-n", 0)["rows"]
    assert [(row["minor"], row["noise"]) for row in rows] == [(False, False)] * 2 + [(True, False)] * 12


def test_threads_that_go_from_idle_to_held_up_lead(daemon, tmp_path):
    wait = {"comm": "db", "stack": "main;schedule_[k]", "count": 700, "ns": 70 * SECOND}
    d = serve(daemon, tmp_path, [interval(0, waits=[{**wait, "cause": "poll", "idle": "yes"}]),
                                 interval(900, waits=[{**wait, "cause": "futex"}])])
    for words in [], ["--signal", "waits"]:
        assert [row["change"] for row in d.json("diff", *words)["rows"]] == [7]


def test_events_are_compared_in_events_and_only_with_their_own_kind(daemon, tmp_path):
    def events(name, count):
        return [{"event": name, "stack": "main;f", "count": count, "ns": count * 1000}]

    d = serve(daemon, tmp_path, [interval(0, event=events("cycles", 9)), interval(600, event=events("faults", 5)),
                                 interval(900, event=events("faults", 50))])
    words = "diff", "--signal", "event", "-S", at(900)
    assert "both faults and cycles" in refusal(d.ctl(*words, check=False), 2)
    words += "--base-since", at(600)
    [row] = d.json(*words)["rows"]
    assert (row["base"], row["value"], row["measure"], row["change_events"]) == (500, 5000, "events/s", 45_000)
    text = d.ctl(*words).stdout
    assert "Changes in faults" in text and "+45,000" in text


def test_a_differential_flame_graph(d, tmp_path):
    d.ctl("diff", "-o", tmp_path / "change.svg")
    graph = ElementTree.parse(tmp_path / "change.svg").getroot()
    assert graph.tag.endswith("svg") and "spin" in "".join(graph.itertext())
    assert d.ctl("diff", "--format", "svg").stdout == (tmp_path / "change.svg").read_text()
    refusal(d.ctl("diff", "--shift", "1d", "-o", tmp_path / "none.svg", check=False), 1)
    assert [path.name for path in tmp_path.iterdir()] == ["change.svg"]


@pytest.mark.parametrize("words, line", [
    ("--shift 1d --base-since 2d", "give one"), ("--shift 0", "longer than 0"),
    ("--base-since 1h --base-until 2h", "--base-since"), ("-o x.txt", ".svg"),
    ("--base-pid x", "--base-pid")])
def test_bad_input(d, words, line):
    assert line in refusal(d.ctl("diff", *words.split(), check=False), 2)
