"""The waits signal, against threads that wait in known ways."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import run, wait_until, workload
from live.stacks import collector
from live.waiting import EVERY_KIND, IDLE, PLANTED, blocked, by_thread, main_wait, start_waiter

FAST = "budget = 0\n[waits]\nfrequency = 50\n"


def threads_of(d, *flags):
    return by_thread(d.json("waits", "--by", "thread,lock", "-n", "0", *flags))


def waited_ns(d, thread, *flags):
    return sum(s["wait_ns"] for s in threads_of(d, "--all", *flags).get(thread, []))


def is_whole(threads, kind):
    stack = main_wait(threads, kind)
    return stack and stack["samples"] >= 5 and "run_kind" in stack["frames"]


@pytest.fixture(scope="module")
def planted(module_daemon, tmp_path_factory):
    d = module_daemon(config=FAST)
    directory = tmp_path_factory.mktemp("waiter")
    d.on_disk = run(["stat", "-fc", "%T", directory]).stdout.strip() not in ("tmpfs", "ramfs")
    # Some kinds show only for nine seconds, which must not be spent on loading the unwind tables.
    first = start_waiter(d, "long_sleep")
    wait_until(lambda: "run_kind" in str(threads_of(d, "--all").get("long_sleep")), timeout=60)
    first.kill()
    waiter = start_waiter(d, *EVERY_KIND, cwd=directory)
    d.waiter = waiter.pid
    kinds = [kind for kind in PLANTED if kind != "disk" or d.on_disk]
    wait_until(lambda: (t := threads_of(d)) and all(is_whole(t, kind) for kind in kinds), timeout=60)
    d.cgroup.kill()
    d.shown, d.all = threads_of(d), threads_of(d, "--all")
    return d


@pytest.mark.sanitize
@pytest.mark.parametrize("kind", PLANTED)
def test_each_planted_wait_has_its_cause_and_stack(planted, kind):
    if kind == "disk" and not planted.on_disk:
        pytest.skip("the temporary directory is not on a disk")
    stack = main_wait(planted.shown, kind)
    assert (stack["cause"], stack["type"]) == PLANTED[kind]
    assert f"wait_{kind}" in stack["frames"]
    assert (stack["kernel_frames"] > 0) == (kind != "cpu")
    assert not any("schedule" in frame or "sysvec" in frame for frame in stack["frames"])


def test_each_wait_has_its_thread_state(planted):
    assert main_wait(planted.shown, "cpu")["state"] == "runnable"
    assert main_wait(planted.shown, "pipe")["state"] == "sleeping"
    if planted.on_disk:
        assert main_wait(planted.shown, "disk")["state"] == "uninterruptible"


@pytest.mark.parametrize("kind", IDLE)
def test_idle_threads_are_hidden_until_asked_for(planted, kind):
    # The main thread may be caught in some other wait as the program starts.
    assert IDLE[kind][0] not in {stack["cause"] for stack in planted.shown.get(kind, [])}
    stack = main_wait(planted.all, kind)
    assert (stack["cause"], stack["type"], stack["idle"]) == (*IDLE[kind], True)


def test_the_hidden_total_is_printed(planted):
    reply = planted.json("waits")
    assert reply["hidden_ns"] == planted.json("waits", "--all")["total_ns"] - reply["total_ns"] > 0
    assert "idle" in planted.ctl("waits").stdout


def test_futex_words_are_named(planted):
    assert main_wait(planted.shown, "mutex")["lock"] == f"{planted.waiter}:planted_mutex"
    assert main_wait(planted.shown, "rwlock")["lock"].startswith(f"{planted.waiter}:planted_rwlock")
    assert re.fullmatch(f"{planted.waiter}:#[0-9a-f]{{8}}", main_wait(planted.shown, "semaphore")["lock"])
    assert not main_wait(planted.all, "condition")["lock"]


def test_a_condition_that_has_been_used_is_known_without_the_names_of_functions(daemon):
    d = daemon(config=FAST)
    expected = {f"{scope}-{uses}": "condition" for scope in ("private", "shared") for uses in range(8)}
    expected |= {"glibc-2.41": "condition", "counter": "futex"}
    process = d.spawn([workload("used_conditions")], stdout=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    since = d.json("waits")["until"]

    def types():
        threads = threads_of(d, "--all", "--since", since)
        found = {name: main_wait(threads, name) for name in expected}
        return all(stack and stack["samples"] >= 5 for stack in found.values()) and {
            name: stack["type"] for name, stack in found.items()}

    assert wait_until(types, timeout=30) == expected


def test_no_futex_address_reaches_an_answer_or_the_store(daemon):
    d = daemon("--interval", "1s", config=FAST)
    waiters = [start_waiter(d, "unnamed") for _ in range(2)]
    wait_until(lambda: len(d.json("locks", "--user", "--by", "lock")["rows"]) == 2)
    addresses = [call[1] for waiter in waiters for task in Path(f"/proc/{waiter.pid}/task").iterdir()
                 if (task / "comm").read_text() == "unnamed\n" and (call := (task / "syscall").read_text().split())]
    before = d.ctl("locks", "--user", "--json").stdout + d.ctl("dump", "--signal", "waits", "--format", "json").stdout
    d.restart()
    since = d.json("waits")["until"]
    wait_until(lambda: d.json("locks", "--user", "--since", since)["rows"])
    stored = d.json("locks", "--user", "--by", "lock")
    assert len(addresses) == len(stored["rows"]) == 2, "a futex keeps its id when profd restarts"
    assert not any(address[2:] in before + str(stored) for address in addresses)


def test_top_and_dump_show_waits(planted):
    rows = planted.json("top", "--signal", "waits", "--sort", "cause", "-n", "0")["rows"]
    assert {"futex", "pipe", "socket", "sleep"} <= {row["cause"] for row in rows}
    folded = planted.ctl("dump", "--signal", "waits").stdout
    assert any(";wait_pipe;" in line and "_[k]" in line for line in folded.splitlines())
    assert "wait_epoll" not in folded


def test_a_cause_can_be_picked(planted):
    assert [row["cause"] for row in planted.json("waits", "--cause", "pipe")["rows"]] == ["pipe"]


@pytest.mark.timing
def test_periodic_work_is_not_sampled_in_step(daemon):
    d = daemon(config=FAST)
    start_waiter(d, "periodic")

    def samples():
        stacks = blocked(threads_of(d, "--all").get("periodic", []))
        found = [sum(s["samples"] for s in stacks if name in s["frames"])
                 for name in ("first_quarter", "other_quarters")]
        return sum(found) >= 150 and found

    first, others = wait_until(samples, timeout=60)
    assert 0.08 < first / (first + others) < 0.42


@pytest.mark.timing
def test_the_rate_falls_with_many_threads_and_the_weights_follow(daemon):
    d = daemon(config="budget = 0\n[waits]\nfrequency = 20\n")
    crowd = 222 * os.cpu_count() * 4
    if crowd > 20000:
        pytest.skip("this machine would need too many threads")
    start_waiter(d, f"condition={crowd}", "pipe")
    time.sleep(0.5)
    since = d.json("waits")["until"]
    time.sleep(3)
    reply = d.json("waits", "--all", "--by", "thread", "-n", "0", "--since", since)
    threads, seconds = by_thread(reply), reply["observed_ns"] / 1e9
    assert sum(s["samples"] for s in threads["pipe"]) / seconds < 20 / 3
    assert sum(s["threads"] for s in threads["pipe"]) == pytest.approx(1, rel=0.2)
    assert sum(s["threads"] for s in threads["condition"]) == pytest.approx(crowd, rel=0.2)


def test_threads_past_the_bound_on_storage_are_still_sampled(daemon):
    d = daemon(config="budget = 0\nmemory = 20M\n[waits]\nfrequency = 50\n")
    start_waiter(d, "condition=3000", "pipe")
    wait_until(lambda: "wait_pipe" in (main_wait(threads_of(d, "--all"), "pipe") or {}).get("frames", ""), timeout=30)
    # The figures are those of the last pass that has ended.
    entry = wait_until(lambda: (found := collector(d.json("status"), "waits"))["threads"] > 3000 and found)
    assert 0 < entry["other_map_bytes"] < 2700 * 512


@pytest.mark.timing
def test_a_sleeper_keeps_its_stack_through_intervals_without_a_pass(daemon):
    d = daemon("--interval", "1s", config=FAST)
    start_waiter(d, "pipe")
    wait_until(lambda: is_whole(threads_of(d, "--all"), "pipe"), timeout=30)
    d.ctl("pause", "--for", "3s")
    before = waited_ns(d, "pipe")
    since = f"@{time.time():.3f}"
    wait_until(lambda: waited_ns(d, "pipe") > before)
    assert all("wait_pipe" in s["frames"] for s in threads_of(d, "--all", "--since", since)["pipe"])
    # The pause is a gap: it is not charged to the first pass after it.
    reply = d.json("waits", "--all", "--thread", "pipe")
    assert reply["total_ns"] < reply["observed_ns"] + 5e8


def test_a_reload_changes_the_rate_or_stops_it(daemon):
    d = daemon(config="budget = 0\n[waits]\nfrequency = 1\n")
    start_waiter(d, "pipe")
    d.reload(FAST)
    wait_until(lambda: d.json("waits", "--all", "--thread", "pipe")["samples"] > 30, timeout=15)
    d.reload("[waits]\nenabled = no\n")
    wait_until(lambda: waited_ns(d, "pipe") == waited_ns(d, "pipe"))


@pytest.mark.timing
def test_the_governor_lowers_the_rate_and_the_waits_still_add_up(daemon):
    d = daemon("--interval", "500ms", config="budget = 0.01%\n[cpu]\nenabled = no\n[waits]\nfrequency = 50\n")
    # With nobody held up, passes would come only once a second, which is too few for the window.
    start_waiter(d, "pipe", "sleep=200", "mutex")
    wait_until(lambda: any(s["collector"] == "waits" for s in d.json("status")["governor"]["slowed"]), timeout=60)
    since = f"@{time.time():.3f}"
    reply = wait_until(lambda: (r := d.json("waits", "--all", "--thread", "pipe", "--since", since))["observed_ns"] > 3e9 and r,
                       interval=1)
    assert reply["total_ns"] == pytest.approx(reply["observed_ns"], rel=0.3)
    assert reply["total_ns"] / reply["samples"] > 1.5 * 1e9 / 50
    assert any("governor" in notice for notice in reply["notices"])


@pytest.mark.timing
def test_a_stopped_daemon_makes_up_no_waits(daemon):
    d = daemon(config=FAST)
    start_waiter(d, "pipe")
    wait_until(lambda: waited_ns(d, "pipe"))
    d.suspend()
    time.sleep(3)
    d.resume()
    reply = wait_until(lambda: (r := d.json("waits", "--all", "--thread", "pipe"))["lost"] and r)
    assert reply["total_ns"] < reply["observed_ns"] - 1e9


def test_neither_the_daemon_nor_other_cgroups_are_seen_but_a_stopped_process_is(daemon, cgroup):
    watched = cgroup.child("watched")
    join = ["sh", "-c", f'echo 0 >{watched.path}/cgroup.procs && exec "$@"', "sh"]
    d = daemon(config=FAST, cgroup=watched, wrapper=join)
    cgroup.spawn([workload("waiter"), "sleep"])
    waiter = start_waiter(d, "pipe")
    waiter.send_signal(signal.SIGSTOP)
    # Whole stacks mean that the daemon's helpers are at work too.
    wait_until(lambda: is_whole(threads_of(d, "--cause", "stopped"), "pipe"), timeout=30)
    stacks = [s for row in d.json("waits", "--all", "--by", "pid", "-n", "0")["rows"] for s in row["stacks"]]
    assert {stack["pid"] for stack in stacks} == {waiter.pid}
    assert {stack["state"] for stack in stacks if stack["cause"] == "stopped"} == {"stopped"}


def test_a_wait_for_a_reply_stays_one_while_its_process_changes_its_mappings(daemon):
    d = daemon(config="budget = off\n")
    start_waiter(d, "remap", "reply")

    def samples_of_reply():
        threads = by_thread(d.json("waits", "--all", "--by", "thread,lock", "-n", "0"))
        return sum(stack["samples"] for stack in threads.get("reply", []) if stack["type"] == "reply")

    wait_until(lambda: samples_of_reply() >= 15, timeout=30, interval=0.3)
