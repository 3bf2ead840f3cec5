"""The event signal against planted counts, in every view, and what it refuses."""
import gzip
import json
import re
import shutil

import pytest
from cli.tmux import Terminal
from harness import BUILD, require, run, wait_until, workload
from live.stacks import collector

CONFIG = "group = users\nbudget = off\n" + "".join(
    f"[{name}]\nenabled = no\n" for name in ("waits", "locks", "latency"))
GETPPID = "syscalls:sys_enter_getppid"
MEMBER = {"user": "nobody", "groups": ["users"]}


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


@pytest.fixture(scope="module")
def events(d, sample):
    """The workload, once its unwind tables are in and its stacks are whole."""
    program = shutil.copy(workload("events"), d.dir)
    wait_until(lambda: "[truncated]" not in children(d, *sample(GETPPID, program, "calls", "40").query), timeout=60)
    return program


@pytest.fixture(scope="module")
def sample(d):
    """Runs `profctl run -e EVENT ...`, and gives its result with the run's filter as `.query`."""
    profctl = shutil.copy(f"{BUILD}/profctl", d.dir)

    def sample(event, *command, **options):
        result = d.run([profctl, "--socket", d.socket, "run", "-e", event, *command], **options)
        found = re.search(r"--run (\d+)", result.stderr)
        result.query = ["--signal", "event", "--run", found and found[1]]
        return result
    return sample


def children(d, *query):
    return {row["symbol"]: row["children_events"] for row in d.json("top", "--children", "-n", "0", *query)["rows"]}


@pytest.mark.sanitize
def test_a_members_page_faults_are_counted_exactly_and_nobody_elses(d, sample, events):
    other = d.spawn(f"while :; do {events} faults 400; done")
    result = sample("faults", events, "faults", "800", **MEMBER)
    other.kill()
    assert "page-faults" in result.stderr and "touch_pages" in result.stderr
    counts = children(d, *result.query)
    assert counts["three_quarters"] == pytest.approx(600, abs=4)  # And a few in the C library.
    assert counts["one_quarter"] == pytest.approx(200, abs=4)
    top = d.json("top", "--signal", "event", "--since", d.json("top", *result.query)["since"])
    assert top["total_events"] == d.json("top", *result.query)["total_events"]
    wait_until(lambda: not collector(d.json("status"), "event")["events"])


def test_context_switches_have_kernel_and_user_stacks(d, sample, events):
    counts = children(d, *sample("context-switches", events, "sleeps", "200").query)
    assert counts["do_nanosleep"] == pytest.approx(200, abs=10) and counts["three_quarters"] >= 145


def test_a_tracepoint_is_counted_once_by_a_run_inside_a_boost_and_perf_still_sees_it(d, sample, events, tmp_path):
    d.ctl("boost", "-e", GETPPID, "--for", "1m")
    assert GETPPID in d.ctl("status").stdout
    since = d.json("top")["until"]
    d.run([events, "calls", "200"])
    sample(GETPPID, require("perf"), "stat", "-x,", "-o", tmp_path / "stat", "-e", GETPPID, events, "calls", "400")
    d.ctl("boost", "--for", "0")
    d.run([events, "calls", "40"])
    counts = children(d, "--signal", "event", "--since", since)
    assert (counts["three_quarters"], counts["one_quarter"]) == (450, 150)
    assert not [name for name in counts if re.match("bpf_|perf_|trace_", name)]
    assert re.search(r"^400,", (tmp_path / "stat").read_text(), re.M)


@pytest.mark.timing
def test_millions_of_events_are_sampled_and_still_add_up(d, sample, events):
    query = sample(GETPPID, events, "calls", "4000000").query
    top, counts = d.json("top", *query), children(d, *query)
    assert top["total_events"] == pytest.approx(4e6, rel=0.03)
    assert counts["three_quarters"] == pytest.approx(3e6, rel=0.07)
    assert top["samples"] < 2 * (5000 + 1000 * top["observed_ns"] / 1e9)


def test_every_view_shows_events(d, sample, events, tmp_path):
    before = sample("page-faults", events, "faults", "40").query
    query = sample("page-faults", events, "faults", "800").query
    total = d.json("top", *query)["total_events"]
    for view in (["top"], ["callers", "touch_pages"], ["callees", "main"], ["timeline"], ["annotate", "touch_pages"],
                 ["diff", "--base-run", before[-1]]):
        text = d.ctl(*view, *query).stdout
        assert "page-faults" in text and "CPU time" not in text, text
    assert d.json("annotate", "touch_pages", *query)["self_events"] == pytest.approx(800, abs=4)
    assert sum(int(line.split()[-1]) for line in d.ctl("dump", *query).stdout.splitlines()) == total
    for name in ("x.pb.gz", "x.speedscope.json", "x.svg", "x.html"):
        d.ctl("dump", "-o", tmp_path / name, *query)
    assert b"nanoseconds" not in gzip.decompress((tmp_path / "x.pb.gz").read_bytes())
    profiles = json.loads((tmp_path / "x.speedscope.json").read_text())["profiles"]
    assert sum(sum(profile["weights"]) for profile in profiles) == total and profiles[0]["unit"] == "none"
    assert "page-faults" in (tmp_path / "x.svg").read_text()


def test_the_browser_shows_events(d, sample, events, tmp_path):
    terminal = Terminal(tmp_path, d, "browse", *sample("page-faults", events, "faults", "800").query)
    try:
        terminal.shows("Top by page-faults", "touch_pages")
        terminal.press("Enter").shows("three_quarters", "page-faults")
    finally:
        terminal.close()


def test_different_events_are_never_added_up(d, sample, events):
    since = d.json("top")["until"]
    runs = [sample("page-faults", events, "faults", "400").query[-1], sample(GETPPID, events, "calls", "400").query[-1]]
    query = ["--signal", "event", "--since", since]
    for view in (["top"], ["timeline"], ["callers", "main"], ["dump"]):
        refusal = d.ctl(*view, *query, check=False)
        assert refusal.returncode != 0 and "page-faults" in refusal.stderr and GETPPID in refusal.stderr
    assert "page-faults" in d.ctl("diff", "--signal", "event", "--run", runs[1], "--base-run", runs[0], check=False).stderr
    assert d.json("top", *query, "--label", f"event={GETPPID}")["total_events"] == 400


def test_events_are_stored(daemon):
    d = daemon(config=CONFIG)
    d.ctl("boost", "-e", GETPPID, "--for", "1m")
    d.run([workload("events"), "calls", "400"])
    d.restart()
    top = d.json("top", "--signal", "event")
    assert (top["event"], top["total_events"]) == (GETPPID, 400)


@pytest.mark.parametrize("event, who, words", [
    ("page-fualts", {}, "did you mean 'page-faults'"),
    ("page-faults:u", {}, "modifiers"),
    ("cpu-clock", {}, "without -e"),
    ("tcp:no_such_thing", {}, "no tracepoint"),
    ("../..:x", {}, "not one tracepoint"),
    ("lock:contention_begin", {}, "unsafe"),
    (GETPPID, MEMBER, "only root"),
    ("r01c2", MEMBER, "only root"),
])
def test_a_refusal_names_its_cause_and_the_command_does_not_start(sample, event, who, words):
    result = sample(event, "echo", "ran", check=False, **who)
    assert result.returncode != 0 and words in result.stderr and not result.stdout


def test_a_hardware_event_is_sampled_or_clearly_refused(d, sample):
    has_counter = "branch-misses" in run([require("perf"), "list", "hw"], check=False).stdout
    result = sample("branch-misses", workload("hot_loop"), "0.3", check=False)
    if has_counter:
        assert d.json("top", *result.query)["total_events"] > 0
    else:
        assert result.returncode == 1 and "cannot sample by branch-misses" in result.stderr


def test_only_a_few_events_are_sampled_at_once(daemon):
    d = daemon(config="memory = 20M\n" + CONFIG)
    d.ctl("boost", "-e", "major-faults", "--for", "1m")
    assert "the limit is 1 different event" in d.ctl("boost", "-e", "cs", "--for", "1m", check=False).stderr
