"""Planted blockers. Many cases run at once under one daemon, each in a cgroup of its own."""

import grp
import os
import shutil
import socket
import tempfile
import threading
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import TOP, require, run, wait_until, workload
from live.blocking import CASES, KERNEL_CASES, Case, assert_holds_kernel_lock, assert_leads, has_enough, share_in, watch_cases, without_cpus
from live.test_held_up import postgres_program

pytestmark = pytest.mark.timing
SECONDS = 4
# What else runs on the machine then gets in the way of no planted thread.
REAL_TIME = ["chrt", "--rr", "1"]
ON_ONE_CPU = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
PYTHON = """
import ctypes, sys, threading, time
def name(text):
    ctypes.CDLL(None).prctl(15, text)
def planted():
    ctypes.PyDLL(None).usleep(int(sys.argv[1]))  # It keeps the GIL.
def holder():
    name(b"holder")
    time.sleep(0.3)
    while True:
        planted()
def victim():
    name(b"victim")
    while True:
        time.sleep(0.001)
for work in victim, victim, holder:
    threading.Thread(target=work).start()
print("ready", flush=True)
"""
# flock takes the lock through the shell's descriptor, and ends. The shell's command inherits it.
SCRIPT = """
exec 9>script; flock 9
ln -s "$(type -P flock)" victim
(./victim script true 9>&- &)
echo ready
sleep 600; exit
"""


class Stage:
    def __init__(self, daemon, folder):
        self.d, self.dir, self.windows = daemon, folder, {}

    @property
    def window(self):
        return self.windows[None]

    def now(self):
        return self.d.json("waits", "--since", "1s")["until"]

    def cgroup(self, name):
        return self.d.cgroup.child(name.replace(" ", "-"))

    def spawn(self, name, argv, **options):
        process = self.cgroup(name).spawn(argv, stdout=PIPE, **options)
        assert process.stdout.readline() == "ready\n"
        return process

    def plant(self, name, case, before=()):
        arguments = [self.dir / name if word == "FILE" else word for word in case.arguments.split()]
        return self.spawn(name, [*before, workload("blocked"), *arguments], env={"HOLDER": case.holder})

    def watch(self, functions, *flags, seconds=2, **options):
        """Fixes the windows, as watch_cases() does, and ends the cases."""
        wait_until(lambda: collector(self.d)["loaded"], timeout=60)
        try:
            self.windows = watch_cases(self.now, lambda name, window: self.ask(name, *flags, window=window), functions, seconds, **options)
        finally:
            self.end()

    def ask(self, name, *flags, command="blockers", thread="victim", window=None):
        return self.d.json(command, *(window or self.windows.get(name) or self.window), "--cgroup", self.cgroup(name).name,
                           *(["--thread", thread] if thread else []), *flags)

    def end(self):
        self.d.cgroup.kill()


def collector(d):
    return next(entry for entry in d.json("status")["collectors"] if entry["name"] == "blockers")


@pytest.fixture(scope="module")
def shared(module_daemon):
    folder = Path(tempfile.mkdtemp(prefix="profd-blockers-", dir="/var/tmp"))
    folder.chmod(0o777)
    group = grp.getgrgid(65534).gr_name
    yield module_daemon("--interval", "2s", config=f"budget = off\ngroup = {group}\n[waits]\nfrequency = 19\n"), folder
    shutil.rmtree(folder)


def new_stage(shared):
    stage = Stage(*shared)
    stage.plant("innocent", Case("innocent", ""))
    return stage


def serve_slowly(listener):
    with listener, listener.accept()[0] as client:
        while client.recv(1):
            time.sleep(0.2)
            client.send(b"x")


@pytest.fixture(scope="module")
def staged(shared):
    stage = new_stage(shared)
    for name, case in CASES.items():
        stage.plant(name, case, before=[] if case.holder == "computes" else REAL_TIME)
    for count in 2, 3:
        stage.plant(f"deadlock {count}", Case(f"deadlock {count}", ""))
    for name in "ownerless rust", "ownerless go", "pipe shared":
        stage.plant(name, Case(name, ""), before=REAL_TIME)
    (stage.dir / "gil.py").write_text(PYTHON)
    stage.plant("pool", Case("pool", ""), before=REAL_TIME)
    stage.plant("busy pool", Case("pool", "", "computes"))
    stage.spawn("script", ["bash", "-c", SCRIPT], cwd=stage.dir)
    stage.plant("pid namespace", CASES["mutex never released"], before=["unshare", "--pid", "--fork", "--mount-proc"])
    stage.spawn("GIL", ["/usr/bin/python3", stage.dir / "gil.py", "1000000"])
    stage.spawn("GIL never released", ["/usr/bin/python3", "-c", PYTHON, "600000000"])
    listener = socket.create_server(("127.0.0.1", 0))
    stage.peer = f"127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(target=serve_slowly, args=[listener], daemon=True).start()
    stage.plant("peer", Case(f"front {stage.peer}", ""))
    stage.watch({**{name: case.function for name, case in CASES.items()}, "pid namespace": "doze", "peer": "middle", "script": "nanosleep",
                 "GIL": "planted", "GIL never released": "planted", "deadlock 2": "planted_member", "deadlock 3": "planted_member"},
                seconds=SECONDS)
    return stage


@pytest.mark.parametrize("name", CASES)
def test_the_planted_holder_comes_first_in_the_planted_function(staged, name):
    reply = staged.ask(name)
    row = assert_leads(reply, CASES[name].link)
    assert row["cgroup"] == staged.cgroup(name).name
    assert sum(victim["wait_ns"] for victim in row["victims"]) == row["wait_ns"]


def test_what_a_holder_does_without_the_lock_is_not_in_its_stacks(staged):
    for name in "mutex", "mutex whose holder sleeps", "queue of waiters":
        assert share_in(staged.ask(name, "--cause", "futex")["rows"][0], "decoy") < 10


def test_the_owner_of_a_mutex_is_found_inside_a_pid_namespace(staged):
    assert_leads(staged.ask("pid namespace"), "mutex")


@pytest.mark.parametrize("name", ["GIL", "GIL never released"])
def test_the_holder_of_the_gil_is_shown_in_its_python_function(staged, name):
    assert "planted" in assert_leads(staged.ask(name), "GIL")["activity"]


def test_a_runtime_goes_by_its_command(staged):
    row = staged.ask("GIL", "--cause", "futex")["rows"][0]
    assert (row["comm"], row["name"]) == ("python3", "thread holder of python3 gil.py")
    assert row["summary"].startswith("python3 gil.py waited ")


def test_a_file_lock_whose_taker_has_ended_is_charged_to_the_script_and_its_command(staged):
    assert_leads(staged.ask("script"), "file lock;bash;child", thread="sleep", function="nanosleep")


@pytest.mark.parametrize("language", ["rust", "go"])
def test_a_thread_id_beside_a_lock_that_records_no_owner_is_not_blamed(staged, language):
    reply = staged.ask(f"ownerless {language}")
    assert not reply["rows"] and reply["unassigned_ns"] > SECONDS * 0.5e9


def test_a_shared_pipes_last_reader_is_not_blamed_for_the_next_wait(staged):
    charged = {row["comm"]: row["wait_ns"] for row in staged.ask("pipe shared")["rows"]}
    assert charged["holder"] > 2 * charged.get("quick", 0)


def test_a_chain_is_put_in_words(staged):
    text = staged.d.ctl("blockers", *staged.window, "--cgroup", staged.cgroup("three services").name, "--comm", "victim").stdout
    assert " s for middle (socket), which waited for holder (TCP), which was sleeping in `doze`." in " ".join(text.split())


def test_a_peer_outside_is_named_by_its_address_and_port(staged):
    reply = staged.ask("peer")
    row = reply["rows"][0]
    assert (row["kind"], row["comm"], row["pid"]) == ("peer", staged.peer, None)
    assert row["wait_ns"] >= 0.8 * without_cpus(reply) and share_in(row, "middle") > 80


@pytest.mark.parametrize("names", [["first", "second"], ["first", "second", "third"]])
def test_a_deadlock_is_a_circle_with_each_threads_stack(staged, names):
    for thread in None, "victim", "second":
        row = staged.ask(f"deadlock {len(names)}", thread=thread)["rows"][0]
        circle = [member["thread"] for member in row["circle"]]
        start = circle.index("first")
        assert row["kind"] == "deadlock" and row["percent"] > 80
        assert circle[start:] + circle[:start] == names
        assert all("planted_member" in member["frames"] and member["waits_on"] == "mutex" for member in row["circle"])


def test_only_the_planted_deadlocks_are_reported(staged):
    rows = staged.d.json("blockers", *staged.window, "-n", "0")["rows"]
    assert sorted(row["cgroup"] for row in rows if row["kind"] == "deadlock") == [staged.cgroup(f"deadlock {n}").name for n in (2, 3)]


def test_a_dispatcher_and_a_thread_that_a_timer_interrupted_block_nobody(staged):
    assert staged.ask("pool", "--all", command="waits", thread=None)["total_ns"] > 3 * SECONDS * 1e9
    assert {chain["cause"] for row in staged.ask("pool", thread=None)["rows"] for chain in row["chains"]} <= {"run queue"}
    innocent = [row for row in staged.d.json("blockers", *staged.window, "-n", "0")["rows"] if row["comm"] == "innocent"]
    assert {chain["cause"] for row in innocent for chain in row["chains"]} <= {"run queue"}


def test_a_dispatcher_that_computes_blocks_nobody_even_while_its_pool_is_new(staged):
    since_its_start = "--since", "10m", *staged.window[2:]
    assert staged.ask("busy pool", "--all", command="waits", thread=None)["total_ns"] > 5 * SECONDS * 1e9
    rows = staged.ask("busy pool", thread=None, window=since_its_start)["rows"]
    assert {chain["cause"] for row in rows if row["thread"] == "holder" for chain in row["chains"]} <= {"run queue", "kernel lock"}, rows


def test_waits_names_the_blocker_under_its_cause(staged):
    leader = next(row for row in staged.ask("flock", command="waits")["blockers"] if row["cause"] == "file lock")
    assert leader["comm"] == "holder"
    text = staged.d.ctl("waits", *staged.window, "--cgroup", staged.cgroup("flock").name).stdout
    assert f"behind holder (pid {leader['pid']}), sleeping in `doze`" in text


def test_the_time_charged_is_the_time_waited(staged):
    for name in "mutex never released", "three services that hang":
        waited = staged.ask(name, command="waits")["total_ns"]
        assert staged.ask(name)["rows"][0]["wait_ns"] == pytest.approx(waited, rel=0.1)


def test_a_locked_files_path_is_only_for_those_who_may_read_it(staged):
    def chain(**who):
        return staged.d.json("blockers", *staged.window, "--cgroup", staged.cgroup("flock").name, **who)["rows"][0]["chains"][0]

    path = staged.dir / "flock"
    assert chain()["file"] == str(path) and chain()["lock"].endswith(f":{path.stat().st_ino}")
    assert "file" not in chain(user="nobody")
    path.chmod(0o644)
    assert chain(user="nobody")["file"] == str(path)
    stored = staged.d.ctl("dump", "--signal", "blockers", "--format", "json", *staged.window).stdout
    assert chain()["lock"] in stored and str(path) not in stored


@pytest.mark.parametrize("name", KERNEL_CASES)
def test_the_holder_of_a_kernel_lock_comes_first(shared, name):
    stage = new_stage(shared)
    # A mutex's waiter does not sleep, but spins, while the holder runs on another CPU.
    stage.plant(name, KERNEL_CASES[name], before=ON_ONE_CPU if name == "kernel mutex" else REAL_TIME)
    stage.watch({name: "planted"}, "--cause", "kernel lock")
    assert_holds_kernel_lock(stage.ask(name, "--cause", "kernel lock"))


def test_a_neighbour_on_the_same_cpu_comes_first(shared):
    stage = new_stage(shared)
    stage.plant("neighbour", Case("cpu holder", ""), before=REAL_TIME + ON_ONE_CPU)
    stage.plant("crowded", Case("cpu victim", ""), before=REAL_TIME + ON_ONE_CPU)
    stage.watch({"crowded": "planted"}, enough=lambda reply: reply["total_ns"] > 1.5e9)
    row = assert_leads(stage.ask("crowded"), "run queue")
    assert row["percent"] >= 80 and row["cgroup"] == stage.cgroup("neighbour").name
    assert stage.ask("crowded", "--by", "cgroup")["rows"][0]["name"] == row["cgroup"]


def test_a_writer_that_floods_the_disk_is_behind_anothers_fsync(shared):
    stage = new_stage(shared)
    if os.major(stage.dir.stat().st_dev) == 0:
        pytest.skip("/var/tmp is not on a disk")
    stage.d.ctl("probe", "add", "syscall:fsync")
    stage.plant("disk", Case(f"disk {stage.dir}", ""))
    stage.watch({"disk": "planted"}, "--cause", "disk")
    assert_leads(stage.ask("disk", "--cause", "disk"), "disk")
    assert stage.ask("disk", "--cause", "disk", thread="holder")["rows"][0]["kind"] == "disk"
    why = stage.ask("disk", "fsync", command="why")
    assert next(row for row in why["blockers"] if row["cause"] == "disk")["comm"] == "holder"


def test_a_java_monitors_holder_is_shown_in_its_method_and_a_deadlock_as_a_circle(shared):
    stage = new_stage(shared)
    stage.spawn("java", [require("java"), "-XX:TieredStopAtLevel=1", TOP / "tests/live/servers/Blocked.java"])
    for thread in "left", "right":
        wait_until(lambda: "Blocked.cross" in str(stage.d.json("waits", "--all", "--thread", thread, "--since", "2s")), timeout=60)
    stage.watch({"java": "Blocked.planted"}, seconds=3)
    assert_leads(stage.ask("java"), "Java monitor", function="Blocked.planted")
    [deadlock] = [row for row in stage.ask("java", thread=None)["rows"] if row["kind"] == "deadlock"]
    assert sorted(member["thread"] for member in deadlock["circle"]) == ["left", "right"]
    assert all("Blocked.cross" in member["frames"] for member in deadlock["circle"])


def test_the_backend_that_holds_a_row_is_charged_when_it_lets_go(shared):
    stage = new_stage(shared)
    server, data, psql = stage.cgroup("postgres"), stage.dir / "data", postgres_program("psql")
    login = [psql, "-qAt", "-h", stage.dir, "-U", "test", "postgres"]
    run([postgres_program("initdb"), "-N", "-A", "trust", "-U", "test", data], user="nobody", cwd="/")
    server.spawn([postgres_program("postgres"), "-D", data, "-k", stage.dir, "-h", "", "-F"], user="nobody", cwd="/")
    wait_until(lambda: run([*login, "-c", "create table t as select 0 as n"], check=False).returncode == 0, timeout=60)
    wait_until(lambda: collector(stage.d)["loaded"], timeout=60)
    sessions = [stage.cgroup("psql").spawn(login, stdin=PIPE, stdout=PIPE) for _ in range(4)]

    def say(session, statements, answers=True):
        session.stdin.write(statements + "; select pg_backend_pid();\n")
        session.stdin.flush()
        return int(session.stdout.readline()) if answers else None

    def seen_in(function, pids):
        window = "--since", stage.now()
        time.sleep(0.15)
        rows = stage.ask("postgres", "--all", "--by", "pid", "-n", "0", command="waits", thread=None, window=window)["rows"]
        return set(pids) <= {stack["pid"] for row in rows for stack in row["stacks"] if function in stack["frames"]}

    def blockers():
        return stage.ask("postgres", "--cause", "database lock", thread=None)

    holder, *waiters = [say(session, "") for session in sessions]
    wait_until(lambda: seen_in("secure_read", [holder, *waiters]), timeout=60)
    for meanwhile, function, activity in (
            ("", "secure_read", "idle in transaction, waiting for its client"),
            ("do $$ begin perform pg_sleep(2.5); end $$", "pg_sleep", "waiting (poll) in `pg_sleep`")):
        say(sessions[0], "begin; update t set n = n + 1")
        stage.windows = {None: ("--since", stage.now())}
        # A second into its wait each backend wakes by itself, to look for a deadlock.
        for session in sessions[1:]:
            say(session, "update t set n = n + 1", answers=False)
        if not meanwhile:
            unended = wait_until(lambda: (reply := blockers())["total_ns"] > 6e9 and reply, timeout=30, interval=0.3)
            assert not unended["rows"] and unended["unassigned_ns"] == unended["total_ns"]
        say(sessions[0], meanwhile + "; commit")
        for session in sessions[1:]:
            session.stdout.readline()
        wait_until(lambda: seen_in("secure_read", waiters), timeout=30)
        charged = wait_until(lambda: has_enough(reply := blockers()) and reply, timeout=5)
        row = assert_leads(charged, "row or table lock", "postgres", function, queue=True)
        assert (row["pid"], row["activity"]) == (holder, activity) and row["wait_ns"] > 5e9
    stage.end()


def test_wake_ups_are_hooked_only_while_somebody_is_held_up(daemon):
    d = daemon("--interval", "1s", config="budget = off\n")
    assert collector(d)["state"] == "running" and not collector(d)["hooked"]
    d.spawn([workload("blocked"), "gate", "1"])
    wait_until(lambda: collector(d)["hooked"], timeout=60)
    d.cgroup.kill()
    d.spawn([workload("waiter"), "condition", "epoll"])
    wait_until(lambda: not collector(d)["hooked"], timeout=30)
