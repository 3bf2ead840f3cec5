"""What `incidents` and `explain` print, and what they make of windows in which none was raised."""

import contextlib
import re
import shlex

import pytest
from cli.planted import plant
from cli.stories import Process, behind, intervals, record, waiting
from cli.tmux import Terminal
from cli.windows import at

HOSTILE = "a'; touch $(pwned) \x1b[31m"
HOLDER = Process("bash backup.sh", 4121, born=298, parent="cron", cgroup="cron")


def story(t, name="api"):
    stalled = [waiting(7, "file lock", "main;read_ledger", behind(HOLDER, "main;copy_all", "file lock"))]
    return [Process(name, 100, {"main;render": 0.2}, stalled * (300 <= t < 450)), Process("cache", 200, {"main": 0.1}),
            *[HOLDER] * (300 <= t < 450), {"events": [{"kind": "mark", "detail": "deployed v2"}] * (t == 250)}]


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    return module_daemon("--no-collect", state_dir=record(tmp_path_factory.mktemp("story"), intervals(story, 0, 900)))


def test_explain_tells_the_whole_story_on_one_screen(d):
    lines = d.ctl("explain").stdout.splitlines()
    text = " ".join(" ".join(lines).split())
    for words in ("api.service stalled:", "threads waited for a lock, against 0 before.",
                  "Cause: bash backup.sh (cron.service, pid 4121, started by cron at", "in `copy_all`", "main > copy_all",
                  "How sure: Sure: 100% of the extra waiting", "deployed v2", "waited for a lock in `read_ledger`",
                  "Ruled out: It waited no longer than before for a CPU", "Next: profctl blockers --comm api"):
        assert words in text
    assert len(lines) <= 28 and re.search(r"\d _{20,}\S?[*#]{12,}\S?_+ \d", text)


def test_the_next_commands_work(d):
    commands = d.json("explain")["findings"][0]["next"]
    assert "copy_all" in d.ctl(*shlex.split(commands[0])[1:]).stdout
    for command in commands:
        d.ctl(*shlex.split(command)[1:], cwd=d.dir)


def test_a_window_or_a_filter_that_misses_the_incident_says_that_all_is_well(d):
    for words in (("-S", at(600), "-U", at(800)), ("--unit", "cache")):
        assert "Nothing went wrong" in d.ctl("explain", *words).stdout
        assert "No incidents" in d.ctl("incidents", *words).stdout
    assert d.json("incidents", "--kind", "leak")["rows"] == []


def test_a_window_that_ends_before_the_incident_was_raised_has_all_of_it(d):
    assert d.json("incidents", "-S", at(0), "-U", at(305))["rows"] == d.json("incidents")["rows"]


def test_a_wrong_id_or_kind_is_refused_clearly(d, daemon):
    assert "no incident 'abc'" in d.ctl("explain", "abc", check=False).stderr
    assert d.ctl("explain", "abc", "--since", "1h", check=False).returncode == 2
    assert "no incident 'abc'" in d.ctl("snapshot", "abc", "-o", d.dir / "none", check=False).stderr
    assert "'stalls' is not known" in daemon.once("--no-collect", config="[incidents]\nmute_kinds = stalls\n").stderr


def test_a_snapshot_by_id_gives_the_same_finding(d, profctl):
    (finding,) = d.json("explain")["findings"]
    d.ctl("snapshot", finding["id"], "-o", d.dir / "one.profd")
    text = " ".join(profctl("--file", d.dir / "one.profd", "explain").stdout.split())
    assert finding["summary"] in text and finding["causes"][0]["summary"] in text and finding["id"] in text
    assert f"--file {d.dir}/one.profd" in text


def test_the_browser_opens_on_incidents_and_enter_goes_to_their_time(d, public_tmp):
    with contextlib.closing(Terminal(public_tmp, d)) as terminal:
        terminal.shows("0 Incidents", "api.service stalled")
        terminal.press("Enter").shows("Cause:", "2m30s to")
        terminal.press("2").shows("file lock", "read_ledger")
        terminal.press("T").shows("Timeline of")
        terminal.press("Enter").shows("Waits on", " 10s to")
        terminal.press("e").shows("Explanation", "copy_all")


def test_a_store_that_no_detector_saw_is_explained_too(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path, list(intervals(story, 0, 500))))
    (finding,) = d.json("explain")["findings"]
    assert "id" not in finding and finding["causes"][0]["pid"] == 4121 and finding["confidence"] == "high"


def test_a_crash_is_found_long_before_the_end_of_a_rolled_up_window(daemon, tmp_path):
    def crash(t):
        api = Process("api", 100, {"main;render": 0.2})
        return [api, {"events": [{**api.labels, "kind": "crash", "detail": "SIGSEGV", "at": 3}] * (t == 900)}]
    d = daemon("--no-collect", state_dir=plant(tmp_path, list(intervals(crash, 0, 7200, 60)), roll_up=True))
    (finding,) = d.json("explain", "-S", at(0), "-U", at(7200))["findings"]
    assert finding["summary"] == "api.service crashed with SIGSEGV."
    assert d.json("explain", "-S", at(1200), "-U", at(7200))["findings"] == []


def test_nothing_is_ruled_out_that_was_not_recorded(daemon, tmp_path):
    planted = [{**rows, "processes": []} for rows in intervals(story, 0, 200)]
    checked = " ".join(daemon("--no-collect", state_dir=plant(tmp_path, planted)).json("explain")["ruled_out"])
    assert "CPU" in checked and "memory" not in checked and "crashed" not in checked


def test_a_record_of_the_first_release_is_not_said_to_be_free_of_incidents(daemon, tmp_path, d):
    planted = [{**rows, "machine": {}} for rows in intervals(story, 0, 500)]
    assert "raised no incidents" in daemon("--no-collect", state_dir=plant(tmp_path, planted)).ctl("incidents").stdout
    assert "raised no incidents" not in d.ctl("incidents", "--unit", "cache").stdout


def test_with_little_history_it_finds_the_cause_and_says_that_it_cannot_compare(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path, list(intervals(story, 300, 330))))
    (finding,) = d.json("explain")["findings"]
    assert finding["causes"][0]["function"] == "copy_all" and finding["symptoms"][0]["usual"] is None
    assert finding["confidence"] == "medium" and "too little history" in finding["confidence_reason"]


def test_a_wait_with_no_known_blocker_blames_nobody(daemon, tmp_path):
    planted = [{**rows, "blockers": []} for rows in intervals(story, 0, 500)]
    d = daemon("--no-collect", state_dir=plant(tmp_path, planted))
    (cause,) = d.json("explain")["findings"][0]["causes"]
    assert (cause["kind"], cause["pid"], cause["function"]) == ("unknown", None, "read_ledger")
    assert "the evidence is thin" in d.ctl("explain").stdout


def test_the_many_short_processes_of_another_service_take_little_memory(daemon, tmp_path):
    """Their labels, or their stacks, would each take more than the limit."""
    def crowded(t):
        def job(n):
            stack = ";".join(f"f{n >> 4 * digit & 15}_{digit}" for digit in range(4) for _ in range(16))
            return {**Process("make", n).labels, "stack": stack, "cause": "pipe", "count": 1, "ns": 1000}
        return [*story(t), {"waits": [job(1000 + 60 * t + n) for n in range(600)]}]
    d = daemon("--no-collect", state_dir=record(tmp_path, intervals(crowded, 0, 480)), config="[query]\nmemory = 2M\n")
    (finding,) = d.json("explain")["findings"]
    assert (finding["causes"][0]["pid"], finding["causes"][0]["function"]) == (4121, "copy_all")


def test_a_deadlock_is_followed_through_another_service(daemon, tmp_path):
    def stuck(name, pid, other, other_pid, threads, t):
        blocker = behind(Process(other, other_pid), f"main;{other}_lock", "file lock", "file lock",
                         blocker_kind="deadlock", deadlock=100, blocker_tid=other_pid)
        return Process(name, pid, {"main": 0.1}, [waiting(threads, "file lock", f"main;{name}_lock", blocker, tid=pid)] * (t >= 300))

    def circle(t):
        return [stuck("api", 100, "cache", 200, 7, t), stuck("cache", 200, "api", 100, 1, t)]
    d = daemon("--no-collect", state_dir=record(tmp_path, intervals(circle, 0, 400)))
    (finding,) = d.json("explain", "--unit", "api")["findings"]
    assert all(f"`{name}_lock`" in finding["causes"][0]["summary"] for name in ("api", "cache"))


def test_a_hostile_name_stays_text_in_sentences_and_in_commands(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=record(tmp_path, intervals(lambda t: story(t, HOSTILE), 200, 400)))
    assert "\x1b" not in d.ctl("explain").stdout + d.ctl("incidents").stdout
    words = shlex.split(d.json("explain")["findings"][0]["next"][0])
    assert words[2:4] == ["--label", "command=" + HOSTILE.replace("\x1b", "\\x1b")]
    assert "copy_all" in d.ctl(*words[1:]).stdout
