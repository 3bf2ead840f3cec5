"""The rules of detection and of explanation, on planted histories at the default settings."""

import json
import random
from datetime import datetime

import pytest
from cli.stories import MB, Process, behind, intervals, record, short_intervals_asked_for, waiting
from cli.windows import SECOND, T0, at

START, END = 60, 160  # Each fault comes after the least history that is promised.
WORK = {"main;handle;render": 0.12, "main;handle;libc.so.6!write;vfs_write_[k]": 0.05, "main;parse": 0.03}


def api(*waits, cpu=WORK, pid=100, **more):
    return Process("api", pid, cpu, [waiting(0.03, "run queue"), waiting(0.05, "futex", type="mutex"), *waits], **more)


def job(cpu=None, **more):
    return Process("bash backup.sh", 4121, cpu or {}, born=START - 2, parent="cron", cgroup="cron", **more)


def event(process, kind, detail, **more):
    return {"events": [{**process.labels, "kind": kind, "detail": detail, "at": 3, **more}]}


def kept(process, stack, megabytes, kind="private"):
    return {"memory": [{**process.labels, "stack": stack, "value": megabytes * MB, "type": kind}]}


def calls(process, probe, ms, count):
    return {"timings": [{**process.labels, "probe": probe, "ns": int(ms * 1e6), "count": count}]}


def tcp(retransmits):
    return {"machine": {"tcp_sent_segments": 10000, "tcp_retransmits": retransmits}}


def disk(full):
    return {"filesystems": [{"name": "/var", "full_ppm": int(full * 1e6)}]}


def held(threads, cause, chain, **labels):
    return waiting(threads, cause, blocker=behind(job(), "main;copy_all", chain), **labels)


def outside(threads, cause, kind, name, **labels):
    return waiting(threads, cause, "main;ask", {"blocker_kind": kind, "blocker": name, "chain": cause}, **labels)


def deadlock(t):
    def member(tid, other, stack):
        blocker = behind(api(), stack, "mutex", "futex", blocker_kind="deadlock", deadlock=101, blocker_tid=other)
        return waiting(1, "futex", blocker=blocker, type="mutex", tid=tid)
    return [api(member(101, 102, "main;refund"), member(102, 101, "main;refund"))]


def chain(t):
    back = Process("back", 300, {"main;rebuild": 1})
    return [back, Process("middle", 200, WORK, [waiting(2, "socket", blocker=behind(back, "main;rebuild", "TCP"))]),
            api(waiting(4, "socket", blocker=behind(back, "main;rebuild", "socket;middle;TCP")))]


def leak(t):
    return [api(rss=(20 + (t - START + 10) * 2) * MB, account={"grown_bytes": 20 * MB}), kept(api(), "main;remember", 20)]


def leak_until_killed(t):
    killed = event(api(), "oom-kill", api().labels["cgroup"], limit_bytes=200 * MB)
    return leak(t) + [killed] * (t == END - 10)


def failing(t, first=0):
    def failed(pid, born, ended):
        return api(pid=pid, born=born, account={"exits": 1, "failures": 1, "status": 3 << 8,
                                                "lifetime_ns": (ended - born) * SECOND})
    return [failed(999 + t, -3600 if t == START else t - 1, t + first), failed(1000 + t, t + 8, t + 9)]


def killed_once(t):
    ended = {"exits": 1, "failures": 1, "status": 9, "lifetime_ns": 21 * SECOND}
    workers = [api(pid=200 + i, born=580, account=ended) for i in range(12)]
    return [api()] * (t < 600) + [api(account={**ended, "lifetime_ns": 87001 * SECOND}), *workers] * (t == 600)


def softirq(cores):
    return {"cpu": [{"comm": "[softirq]", "context": "softirq", "stack": "net_rx_action_[k];nft_do_chain_[k]",
                     "count": int(cores * 990)}]}


def collecting(t):
    samples = {**api().labels, "runtime": "python", "count": 600,
               "stack": "python:/a.py!build_index;python:![garbage collector]"}
    return [api(cpu={**WORK, "main;idle": 0.001}), {"cpu": [samples]}]


def contended(t):
    return [api(), {"locks": [{**api().labels, "stack": "main;remap;down_write_[k]", "lock": "mmap_lock",
                               "count": 5000, "ns": 15 * SECOND}]}]


# name: (what happens during the fault, kind, first cause's kind, its process, a word in its sentence)
FAULTS = {
    "regression after a deploy": (
        lambda t: [api(cpu={**WORK, "main;handle;check_signature;libc.so.6!memcmp": 0.4}, pid=150, born=START),
                   *[event(api(pid=150), "new-build", "/usr/bin/api")] * (t == START)],
        "cpu", "regression", 150, "new build of api.service (pid 150, started by systemd"),
    "regression with no deploy": (lambda t: [api(cpu={**WORK, "main;parse": 0.5})], "cpu", "regression", 100, "`parse`"),
    "more traffic": (lambda t: [api(cpu={s: 3 * c for s, c in WORK.items()})], "cpu", "load", 100, "same code"),
    "mutex": (lambda t: [api(held(5, "futex", "mutex", type="mutex")), job()], "stall", "lock", 4121, "`copy_all`"),
    "Java monitor held in a call of the JDK": (
        lambda t: [api(waiting(5, "futex", type="Java monitor", blocker=behind(
            job(), "java:Shop.java!Shop.reload;java:Thread.java!java.lang.Thread.sleep", "Java monitor"))), job()],
        "stall", "lock", 4121, "`Shop.reload`"),
    "file lock": (lambda t: [api(held(7, "file lock", "file lock")), job()], "stall", "lock", 4121, "started by cron"),
    "database lock": (lambda t: [api(held(1, "database lock", "database lock")), job()], "stall", "lock", 4121,
                      "the database lock"),
    "full pipe": (lambda t: [api(held(1, "pipe", "pipe")), job()], "stall", "process", 4121, "pipe"),
    "chain of services": (chain, "stall", "process", 300, "`rebuild`"),
    "deadlock": (deadlock, "stall", "deadlock", 100, "`refund`"),
    "quota": (lambda t: [api(waiting(0.8, "CPU quota"), cpu={"main;handle;render": 0.1})], "stall", "quota", 100,
              "quota of /system.slice/api.service"),
    "a quota that was lowered": (lambda t: [api(waiting(0.8, "CPU quota"), cpu={s: c / 4 for s, c in WORK.items()})],
                                 "stall", "quota", 100, "in `render`"),
    "noisy neighbour": (lambda t: [api(held(1.5, "run queue", "run queue")), job({"main;copy_all": 1.7})],
                        "stall", "neighbour", 4121, "`copy_all`"),
    "noisy neighbour, with no blockers": (lambda t: [api(waiting(1.5, "run queue")), job({"main;squeeze": 1.7})],
                                          "stall", "neighbour", 4121, "`squeeze`"),
    "disk flood": (lambda t: [api(outside(2, "disk", "disk", "vda")), calls(api(), "ext4_sync_file", 200, 100),
                              job(waits=[waiting(1, "disk", "main;dump_all")], per_second={"written_bytes": 300 * MB})],
                   "stall", "disk", 4121, "flooded the disk vda in `dump_all`"),
    "slow disk": (lambda t: [api(), calls(api(), "ext4_sync_file", 60, 100)], "slow-calls", "disk", None, "became slow"),
    "full disk": (lambda t: [api(), disk(1), job({"main;dump_all": 0.1}, per_second={"written_bytes": 80 * MB})],
                  "disk-full", "writer", 4121, "`dump_all`"),
    "dead NFS server": (lambda t: [api(outside(3, "NFS", "nfs", "filer:/home"))], "stall", "file-server", None,
                        "filer:/home"),
    "slow remote peer": (lambda t: [api(outside(3, "poll", "peer", "10.0.0.7:5432", type="reply"))],
                         "stall", "remote-peer", None, "10.0.0.7:5432"),
    "packet loss": (lambda t: [api(outside(3, "poll", "peer", "10.0.0.7:5432", type="reply")), tcp(900)],
                    "stall", "packet-loss", None, "retransmits"),
    "leak": (leak, "leak", "leak", 100, "`remember`"),
    "leak until it is killed": (leak_until_killed, "oom-kill", "memory", 100, "`remember`"),
    "swapping": (lambda t: [api(waiting(2, "page fault")), job(rss=900 * MB, account={"grown_bytes": 90 * MB}), kept(job(), "main;load_all", 90)],
                 "stall", "memory", 4121, "`load_all`"),
    "collector thrash": (collecting, "collector", "collector", 100, "`build_index`"),
    "crash loop": (lambda t: [*failing(t), event(api(pid=1000 + t), "crash", "SIGSEGV", stack="main;parse_header")],
                   "crash-loop", "crash", 1000 + END - 10, "`parse_header`"),
    "failing at each start": (failing, "crash-loop", "crash", 1000 + START + 10, "status 3"),
    "fork storm": (lambda t: [api(waiting(0.8, "run queue")), job({"main;spawn": 0.5}, per_second={"forks": 2000})],
                   "stall", "forks", 4121, "2,000 a second"),
    "softirq storm": (lambda t: [api(), softirq(0.9)], "interrupts", "interrupts", None, "`nft_do_chain`"),
    "kernel lock": (contended, "stall", "kernel-lock", 100, "mmap_lock in `remap`"),
    "kernel lock whose holder could not be unwound": (
        lambda t: [api(waiting(3, "kernel lock", blocker=behind(api(), "[truncated];libc.so.6!mmap;populate_[k]", "kernel lock")),
                       cpu={**WORK, "main;preload;libc.so.6!mmap;populate_[k]": 0.8})],
        "stall", "kernel-lock", 100, "computing in `preload`"),
    "stopped": (lambda t: [api(waiting(4, "stopped"), cpu={})], "stall", "stopped", 100, "frozen"),
}


def healthy(t):
    return [api(), Process("middle", 200, WORK), Process("back", 300, WORK), calls(api(), "ext4_sync_file", 2, 100)]


def story_of(fault):
    def story(t):
        background = [Process("innocent", 50, {"main;spin": 0.4}), softirq(0.01), tcp(5), disk(0.6)]
        happening = fault(t) if START <= t < END else healthy(t)
        tables = {table for part in happening if isinstance(part, dict) for table in part}
        return [part for part in background if isinstance(part, Process) or not tables & {*part} - {"cpu"}] + happening
    return story


def seconds(time):
    return datetime.fromisoformat(time).timestamp() - T0


@pytest.fixture
def ask(profctl, tmp_path):
    """Records a story, and returns a way to ask about it."""
    def recorded(planted, config=""):
        state = record(tmp_path, planted, config)
        return lambda *words: json.loads(profctl("--file", state / "profd.db", *words, "--json").stdout)
    return recorded


@pytest.mark.sanitize
@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_one_incident_with_its_start_and_its_cause(ask, name):
    fault, kind, cause_kind, pid, word = FAULTS[name]
    query = ask(intervals(story_of(fault), 0, END + 80))
    (row,) = query("incidents")["rows"]
    (finding,) = query("explain", row["id"])["findings"]
    cause = finding["causes"][0]
    assert (row["kind"], cause["kind"], cause["pid"]) == (kind, cause_kind, pid), finding
    assert word in cause["summary"] and cause["summary"] in row["summary"]
    assert seconds(row["since"]) == START and not row["ongoing"]
    assert seconds(row["until"]) == pytest.approx(END, abs=10)
    # An id holds the second in which the incident was raised.
    assert (int(row["id"], 16) - T0 - START) % (1 << 24) <= (120 if "leak" in name else 30)


@pytest.mark.parametrize("step", [1, 30])
def test_the_length_of_an_interval_changes_nothing(ask, step):
    query = ask(intervals(story_of(FAULTS["mutex"][0]), 0, END + 110, step))
    (row,) = query("incidents")["rows"]
    assert seconds(row["since"]) == pytest.approx(START, abs=step) and "copy_all" in row["cause"]


def uneven(story, *lengths):
    """Intervals of these lengths, from START on."""
    yield from intervals(story, 0, START)
    for before, length in enumerate(lengths):
        since = START + sum(lengths[:before])
        yield from intervals(story, since, since + length, length)


def test_a_rise_in_cpu_that_has_had_two_intervals_is_decided_by_a_short_third(ask, tmp_path):
    story = story_of(FAULTS["more traffic"][0])
    (row,) = ask(uneven(story, 10, 10, 2, 8))("incidents")["rows"]
    assert (int(row["id"], 16) - T0 - START) % (1 << 24) == 22
    assert short_intervals_asked_for(tmp_path / "asked", uneven(story, 10, 10)) == [2]


def test_a_burst_that_touches_a_short_interval_and_both_its_neighbours_is_no_incident(ask):
    assert not ask(uneven(story_of(lambda t: FAULTS["more traffic"][0](t) if t < START + 20 else healthy(t)),
                          10, 2, 8, 10))("incidents")["rows"]


def test_a_machine_that_is_always_near_an_incident_gets_few_short_intervals(tmp_path):
    def story(t):
        return [Process(f"shop{i}", 1000 + i, {"main": 0.8 if 0 <= t - START - 10 * i < 20 else 0.2}) for i in range(60)]
    assert 3 <= len(short_intervals_asked_for(tmp_path, intervals(story, 0, START + 600))) <= 3 + 5


@pytest.mark.parametrize("name, signal", [("mutex", "cpu"), ("deadlock", "waits"), ("slow remote peer", "waits"),
                                          ("leak", "memory"), ("kernel lock", "locks")])
def test_a_cause_says_which_signal_has_its_function(ask, name, signal):
    (finding,) = ask(intervals(story_of(FAULTS[name][0]), 0, END))("explain")["findings"]
    assert finding["causes"][0]["signal"] == signal


def test_a_leak_names_the_function_that_holds_most_and_is_less_sure_if_another_holds_much(ask):
    def spread(t):
        return [leak(t)[0], kept(api(), "main;remember", 8), kept(api(), "main;a;encode", 6), kept(api(), "main;b;encode", 6)]
    (finding,) = ask(intervals(story_of(spread), 0, END))("explain")["findings"]
    assert (finding["causes"][0]["function"], finding["confidence"]) == ("encode", "medium")
    assert any("`remember`" in said for said in finding["evidence"])


def test_one_crash_has_a_time_and_does_not_go_on(ask, profctl, tmp_path):
    query = ask(intervals(lambda t: [api(), *[event(api(), "crash", "SIGSEGV")] * (t == START)], 0, START + 30))
    (row,) = query("incidents")["rows"]
    assert (seconds(row["since"]), row["momentary"], row["ongoing"]) == (START + 3, True, False)
    assert f"  crash, incident {row['id']}" in profctl("--file", tmp_path / "state/profd.db", "explain").stdout


def test_a_crash_loop_begins_with_its_first_failure(ask):
    (row,) = ask(intervals(story_of(lambda t: failing(t, first=7)), 0, START + 30))("incidents")["rows"]
    assert (row["kind"], seconds(row["since"])) == ("crash-loop", START + 7)


def crashing(t, times=1):
    """A program that a shell has just started."""
    ended = {"exits": 1, "failures": 1, "status": 11, "lifetime_ns": SECOND}
    program = Process("check", 5000 + t, born=t + 2, parent="bash", cgroup="build", account=ended)
    return [program, event(program, "crash", "SIGSEGV", count=times)]


def test_tests_that_crash_in_a_build_raise_nothing_but_can_be_explained(ask):
    query = ask(intervals(lambda t: [api(), *crashing(t, times=5) * (t in (90, 200, 300))], 0, 320))
    assert not query("incidents", "--all")["rows"]
    assert [finding["victim"]["comm"] for finding in query("explain")["findings"]] == ["check"]


def test_a_short_lived_program_is_a_victim_once_it_keeps_crashing(ask):
    (row,) = ask(intervals(story_of(crashing), 0, END + 10))("incidents")["rows"]
    assert (row["kind"], seconds(row["since"])) == ("crash-loop", START + 3) and "10 times" in row["harm"]


def test_a_disk_that_is_full_from_the_first_is_raised_once_and_nobody_is_blamed(ask):
    for since in (0, 100):
        query = ask(intervals(lambda t: [api(per_second={"written_bytes": MB}), disk(1)], since, since + 100))
    (row,) = query("incidents")["rows"]
    assert (row["kind"], row["ongoing"]) == ("disk-full", True)
    assert "already full" in row["cause"] and "before" not in row["harm"]


@pytest.mark.parametrize("full_from, crashing_from, causes", [(START, START + 60, ["writer"]),
                                                              (START + 60, START, ["crash", "writer"])])
def test_a_full_disk_explains_a_crash_loop_only_if_it_came_first(ask, full_from, crashing_from, causes):
    def story(t):
        writer = [job({"main;dump_all": 0.1}, per_second={"written_bytes": 80 * MB})] * (t >= full_from - 10)
        return [api(), disk(1 if t >= full_from else 0.6), *writer, *crashing(t) * (t >= crashing_from)]
    findings = ask(intervals(story, 0, END + 20))("explain", "-S", at(START))["findings"]
    assert sorted(finding["causes"][0]["kind"] for finding in findings) == causes


def test_two_unrelated_faults_at_once_are_two_incidents(ask):
    def both(t):
        return [*FAULTS["file lock"][0](t), Process("back", 300, {**WORK, "main;parse": 0.6})]
    findings = ask(intervals(story_of(both), 0, END + 60))("explain")["findings"]
    assert {(f["victim"]["comm"], f["causes"][0]["function"]) for f in findings} == {("api", "copy_all"),
                                                                                    ("back", "parse")}


def test_a_stack_in_a_language_is_shown_from_the_user_s_own_code(ask, profctl, tmp_path):
    stack = "main;Py_RunMain;python:/b.py!<module>;python:/b.py!copy_all"
    ask(intervals(story_of(lambda t: [api(waiting(3, "file lock", blocker=behind(job(), stack, "file lock")))]), 0, END))
    text = profctl("--file", tmp_path / "state/profd.db", "explain").stdout
    assert " <module> > copy_all" in text and "Py_RunMain" not in text


def test_a_busy_machine_does_not_hide_a_later_fault(ask):
    def story(t):
        return [api(*[waiting(1, "run queue")] * (t >= START), *[held(5, "futex", "mutex", type="mutex")] * (t >= 300))]
    assert sorted(seconds(row["since"]) for row in ask(intervals(story, 0, 400))("incidents")["rows"]) == [START, 300]


def test_a_client_that_always_waits_has_stalled_when_it_gets_nothing_done(ask):
    def story(t):
        slow = START <= t < END
        return [Process("feeder", 70, {"main;send": 0.0005 if slow else 0.05},
                        [outside(1 if slow else 0.95, "socket", "peer", "10.0.0.7:5432", type="reply")])]
    (row,) = ask(intervals(story, 0, END + 60))("incidents")["rows"]
    assert (row["kind"], seconds(row["since"]), seconds(row["until"])) == ("stall", START, END)
    assert "10.0.0.7:5432" in row["cause"]


def test_a_slow_leak_is_found_within_the_hour(ask):
    (row,) = ask(intervals(lambda t: [api(rss=(300 + t / 20) * MB)], 0, 7200, 30))("incidents")["rows"]
    assert row["kind"] == "leak" and row["ongoing"]


def compiling(t):
    chance = random.Random(t)
    if not 600 <= t < 2400:
        return [api()]
    build = {"cgroup": "build", "parent": "make", "born": t}
    linker = [Process("ld", 9000, {"main;link": 1}, rss=(t - 2190) * 5 * MB, **{**build, "born": 2200})] * (t >= 2200)
    return [api(waiting(0.1, "run queue")), *linker,
            Process("make", 900, {"main;update": 0.01}, per_second={"forks": chance.uniform(0, 120)}, cgroup="build",
                    waits=[waiting(800 <= t < 1000, "poll")]),
            Process("grep", 20000 + t, account={"exits": 5, "failures": 5, "status": 256}, **build),
            Process("cc1", 1000 + t, {"main;compile": chance.uniform(0.3, 1.8)}, rss=chance.uniform(50, 900) * MB,
                    waits=[waiting(chance.uniform(0, 3), "run queue"), waiting(chance.uniform(0, 1), "disk"),
                           waiting(3 * (800 <= t < 900), "futex", type="condition")], **build)]


def bursty(t):
    busy = random.Random(t // 20).random() < 0.2
    return [api(), Process("worker", 400, {"main;job": 1.6 * busy}, [waiting(2 * busy, "run queue")],
                           rss=(50 + 400 * busy) * MB),
            Process("flusher", 410, {"main;flush": 0.05 + 0.5 * (t % 40 < 10)}, [waiting(t % 40 < 10, "disk")])]


def waking(t):
    busy = 900 <= t < 1500
    return [api(), Process("indexer", 420, {"main;scan": 0.3 * busy}, [waiting(0.7 * busy, "disk")],
                           per_second={"read_bytes": 90 * MB * busy})]


QUIET = {
    "idle": lambda t: [Process("sshd", 10)],
    "steady": lambda t: [api(waiting(0.9, "poll", type="reply"), waiting(0.4, "disk"), waiting(0.5, "run queue"))],
    "bursty": bursty,
    "a service that is stopped, with all its workers": lambda t: [Process("sshd", 10), *killed_once(t)],
    "compiling": compiling,
    "a sleeper that starts work": waking,
    "profd's own work": lambda t: [api(), Process("profd", 9, {"main;name": 0.05 + (t > 600)})],
    "a cache that fills": lambda t: [api(rss=(800 - 780 * 0.5 ** (t / 20)) * MB)],
    "a service that is restarted and grows back": lambda t: [
        api(rss=400 * MB) if t < 600 else api(pid=150, born=600, rss=min(20 + (t - 600) * 3, 410) * MB)],
    "memory that jumps": lambda t: [api(rss=(100 + 500 * (t > 600)) * MB)],
    "threads that are not yet known to be idle": lambda t: [api(*[waiting(4, "socket")] * (600 <= t < 609))],
}


@pytest.mark.parametrize("step", [10, pytest.param(3, marks=pytest.mark.wide)])
@pytest.mark.parametrize("name", QUIET)
def test_harmless_work_raises_nothing(ask, name, step):
    query = ask(intervals(QUIET[name], 0, 2700 if step == 10 else 1020, step))
    assert query("incidents", "--all")["rows"] == []
    reply = query("explain")
    assert reply["findings"] == [] and "Nothing went wrong" in reply["verdict"]


def test_what_a_desktop_application_uses_is_routine_but_its_stall_is_not(ask):
    def story(t):
        stall = [held(5, "futex", "mutex", type="mutex")] * (t >= 400)
        return [api(*stall, cpu={"main;play": 1 if START <= t < 200 else 0.1}, rss=(200 + 2 * min(max(t - START, 0), 100)) * MB,
                    cgroup="/user.slice/user-1000.slice/user@1000.service/app.slice/app-gnome-firefox-7.scope")]
    rows = ask(intervals(story, 0, 460))("incidents", "--all")["rows"]
    assert {(row["kind"] == "stall", row["state"]) for row in rows} == {(False, "routine"), (True, "raised")}


def test_more_traffic_in_every_service_leaves_room_for_a_stall_and_a_kill(ask):
    def story(t):
        crowd = [Process(f"shop{i}", 1000 + i, {"main": 0.2 if t < START else 0.8}) for i in range(140)]
        return [*crowd, api(*[held(5, "futex", "mutex", type="mutex")] * (t >= 110)),
                *[event(job(), "oom-kill", job().labels["cgroup"])] * (t == 110)]
    rows = ask(intervals(story, 0, 150))("incidents", "--limit", "0")["rows"]
    assert {row["kind"] for row in rows} == {"cpu", "stall", "oom-kill"}


def test_an_incident_keeps_its_length_and_ends_when_the_clock_goes_back(ask):
    planted = [{**rows, "start": rows["start"] - 3600 * (rows["start"] >= T0 + 100)}
               for rows in intervals(story_of(FAULTS["mutex"][0]), 0, END + 60)]
    (row,) = ask(planted)("incidents")["rows"]
    assert (seconds(row["since"]), seconds(row["until"]), row["ongoing"]) == (START - 3600, END - 3600, False)


def test_an_incident_does_not_last_through_a_suspend(ask):
    planted = [{**rows, "start": rows["start"] + 8 * 3600 * (rows["start"] >= T0 + END - 10)}
               for rows in intervals(story_of(FAULTS["mutex"][0]), 0, END + 60)]
    rows = ask(planted)("incidents")["rows"]
    assert rows and all(seconds(row["until"]) - seconds(row["since"]) <= END - START for row in rows)


def test_a_deadlock_is_told_with_its_threads(ask):
    (finding,) = ask(intervals(story_of(deadlock), 0, END))("explain")["findings"]
    assert any("api [tid 101] waits for api [tid 102]" in said or "api [tid 102] waits for api [tid 101]" in said for said in finding["evidence"])


def night(day, threads, length=100, late=0):
    """A quarter of an hour, in which a job stalls the service."""
    zero = day * 86400 + late
    return intervals(lambda t: [api(held(threads, "file lock", "file lock")), job()] if 120 <= t - zero < 120 + length
                     else [api()], zero, zero + 240 + length)


def test_a_nightly_job_is_news_once_and_again_when_it_is_worse_longer_or_at_another_hour(ask):
    # Each night is a run of its own, so what is usual comes from the store.
    for planted in (night(-5, 2), night(-4, 2.2, late=600), night(-3, 2, late=4 * 3600), night(-2, 6),
                    night(-1, 2, length=600)):
        query = ask(planted)
    rows = sorted(query("incidents", "--all")["rows"], key=lambda row: row["since"])
    assert [row["state"] for row in rows] == ["raised", "routine", "raised", "raised", "raised"]
    listed = query("incidents")
    assert (listed["row_count"], listed["hidden"]) == (4, 1)


@pytest.mark.parametrize("line, state", [("mute = api", "muted"), ("mute = /system.slice", "muted"),
                                         ("mute_kinds = cpu stall", "muted"), ("mute = back*", "raised")])
def test_the_configuration_mutes_by_victim_or_kind(ask, line, state):
    assert [row["state"] for row in ask(night(0, 2), f"[incidents]\n{line}\n")("incidents", "--all")["rows"]] == [state]


def test_a_restart_keeps_the_baseline_and_the_open_incident(ask):
    story = story_of(FAULTS["mutex"][0])
    for since, until in ((0, START), (START, START + 50), (START + 50, END + 60)):
        query = ask(intervals(story, since, until))
    (row,) = query("incidents")["rows"]
    assert (seconds(row["since"]), seconds(row["until"])) == (START, END)


@pytest.mark.parametrize("name", ["deadlock", "full disk"])
def test_a_long_incident_keeps_its_id_through_two_restarts_and_is_seen_to_end(ask, name):
    def story(t):
        return story_of(FAULTS[name][0])(START if 120 <= t < 2700 else 0)
    (before,) = ask(intervals(story, 0, 2400, 30))("incidents")["rows"]
    for since, until in ((2400, 2430), (2430, 2910)):
        query = ask(intervals(story, since, until, 30))
    (row,) = query("incidents")["rows"]
    assert (row["id"], seconds(row["since"]), seconds(row["until"]), row["ongoing"]) == (before["id"], 120, 2700, False)


@pytest.mark.parametrize("keep, found", [("10%", 1), ("0", 0)])
def test_an_incident_outlives_retention_in_full_detail_and_nothing_else_does(ask, keep, found):
    def story(t):
        return story_of(FAULTS["mutex"][0])(t - 900)
    query = ask(intervals(story, 0, 2400), f"retention = 5min\n[incidents]\nkeep = {keep}\n")
    rows = query("incidents")["rows"]
    assert ["copy_all" in row["cause"] for row in rows] == [True] * found
    assert query("top", "-S", at(700), "-U", at(1000))["observed_ns"] == 300 * SECOND * found
    assert not query("top", "-S", at(0), "-U", at(600))["rows"] + query("top", "-S", at(1300), "-U", at(2000))["rows"]


def test_kept_incidents_stay_within_their_share_and_the_oldest_go_first(ask):
    def story(t):
        return story_of(FAULTS["mutex"][0])(t % 1200 - 600)
    query = ask(intervals(story, 0, 6600), "retention = 5min\nstore = 8M\n[incidents]\nkeep = 1%\n")
    starts = sorted(seconds(row["since"]) for row in query("incidents")["rows"])
    assert 1 <= len(starts) < 5 and starts[-1] == 4800 + 600 + START
