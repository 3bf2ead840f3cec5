"""Real programs, first at rest and then held up: only the second shows by default.

They all start together under one daemon, each in a cgroup of its own, so that they share the
seconds in which a new program's sleeps still show.
"""

import glob
import os
import shutil
import socket
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from cli.export_readers import read_html
from harness import BUILD, TOP, require, run, wait_until, workload

pytestmark = pytest.mark.timing
SOURCES = TOP / "tests/live/servers"
PYTHON = """
import queue, sys, threading
jobs = queue.Queue()
def work():
    jobs.get()
    while True:
        pass
for _ in range(4):
    threading.Thread(target=work).start()
def tick():
    while not threading.Event().wait(0.3):
        pass
threading.Thread(target=tick).start()
for line in sys.stdin:
    for _ in range(4):
        jobs.put(0)
"""

# Its workers rest under more native frames than they are held up under.
PYTHON_DEADLOCK = """
import queue, sys, threading
jobs, lock = queue.SimpleQueue(), threading.Lock()
def work():
    list(map(lambda _: jobs.get(), [0]))
    lock.acquire()
lock.acquire()
for _ in range(4):
    threading.Thread(target=work).start()
for line in sys.stdin:
    for _ in range(4):
        jobs.put(0)
"""


class Program:
    """One program's cgroup and folder, and what profd says of it."""

    def __init__(self, daemon, name, folder):
        self.d, self.cgroup, self.dir = daemon, daemon.cgroup.child(name), folder / name
        self.dir.mkdir()
        self.dir.chmod(0o777)
        self.process = None

    def start(self, argv, **options):
        self.process = self.cgroup.spawn(argv, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd=self.dir, **options)

    def say(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def ask(self, *command):
        return self.d.json(*command, "--cgroup", self.cgroup.name)

    def now(self):
        return self.d.json("waits", "--since", "1s")["until"]

    def watch(self, seconds=1.0):
        """The flags for a window that starts now, once it is over."""
        since = self.now()
        time.sleep(seconds)
        return "--since", since, "--until", self.now()

    def shown(self, window, *flags):
        """Without the run queue, where any thread may be on a busy machine."""
        rows = self.ask("waits", "-n", "0", *window, *flags)["rows"]
        return [stack for row in rows for stack in row["stacks"] if stack["state"] != "runnable"]

    def threads(self, window, **labels):
        return sum(s["threads"] for s in self.shown(window) if labels.items() <= s.items())

    def watch_until(self, condition, seconds=1.0):
        """The first window for which the condition holds."""
        return wait_until(lambda: condition(window := self.watch(seconds)) and window, timeout=60)

    def watch_held_up(self, threads, **labels):
        """A window that starts once the threads have got to where they wait, which takes a while on a busy machine."""
        self.watch_until(lambda window: self.threads(window, **labels) > threads, 0.25)
        return self.watch()

    def assert_rests(self, window):
        assert self.ask("waits", *window)["hidden_ns"] > 0
        assert self.threads(window) < 0.5, self.shown(window)

    def assert_held_up(self, rest, window, cause, threads):
        assert self.threads(window, cause=cause) == pytest.approx(threads, rel=0.35), self.shown(window, "--all")
        self.assert_leads_in_every_view(rest, window, cause)

    def page(self, window):
        self.d.ctl("dump", "--signal", "waits", "--cgroup", self.cgroup.name, *window, "-o", self.dir / "page.html")
        return read_html(self.dir / "page.html")

    def assert_leads_in_every_view(self, rest, window, cause):
        assert self.shown(window)[0]["cause"] == cause
        reply = self.ask("waits", *window)
        assert self.page(window).total() == pytest.approx(reply["total_ns"], rel=0.01)
        assert self.ask("timeline", "--signal", "waits", *window)["total_ns"] == reply["total_ns"]
        [row] = [row for row in self.d.json("cgroups", "-n", "0", *window)["rows"] if row["cgroup"] == self.cgroup.name]
        assert row["wait_ns"] == pytest.approx(reply["total_ns"], rel=0.1)
        changes = self.ask("diff", *window, "--base-since", rest[1], "--base-until", rest[3])["rows"]
        assert next(row["cause"] for row in changes if row.get("cause") not in (None, "", "run queue")) == cause


def postgres_program(name):
    return max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None) or require(name)


def start_postgres(p):
    run([postgres_program("initdb"), "-N", "-A", "trust", "-U", "test", "data"], user="nobody", cwd=p.dir)
    p.start([postgres_program("postgres"), "-D", "data", "-k", p.dir, "-h", "", "-F"], user="nobody")
    p.login = ["-h", p.dir, "-U", "test", "postgres"]
    wait_until(lambda: run([postgres_program("pgbench"), "-i", "-I", "dtp", *p.login], check=False).returncode == 0, timeout=60)
    run([postgres_program("psql"), *p.login], input="insert into pgbench_branches values (1, 0);")
    p.client = p.d.cgroup.spawn([postgres_program("pgbench"), "-n", "-c", "8", "-R", "30", "-T", "600", *p.login],
                                stdout=DEVNULL, stderr=DEVNULL)


def start_mariadb(p):
    server = [shutil.which("mariadbd", path="/usr/sbin") or require("mariadbd"), "--no-defaults", f"--datadir={p.dir}",
              f"--socket={p.dir}/socket", "--skip-networking", "--skip-grant-tables", "--innodb-log-file-size=4M",
              "--innodb-buffer-pool-size=8M", "--innodb-flush-log-at-trx-commit=0"]
    p.start(server, user="nobody")
    client = [require("mariadb"), "--no-defaults", "-n", "-S", p.dir / "socket"]
    setup = "create database d; create table d.t (id int primary key, n int); insert into d.t values (1, 0)"
    wait_until(lambda: run([*client, "-e", setup], check=False).returncode == 0, timeout=60)
    p.clients = [p.d.cgroup.spawn(client, stdin=PIPE, stdout=PIPE) for _ in range(5)]


def start_java(p):
    p.start([require("java"), "-XX:TieredStopAtLevel=1", "-XX:+UseG1GC", SOURCES / "Contend.java"])
    assert p.process.stdout.readline() == "ready\n"


def start_go(p):
    run([require("go"), "build", "-ldflags=-s -w", "-o", p.dir / "contend", SOURCES / "contend.go"],
        env={"GOCACHE": os.environ.get("GOCACHE", BUILD / "go-cache")})
    p.start([p.dir / "contend", p.dir / "locked"])


def start_nginx(p):
    p.upstream = socket.create_server(("127.0.0.1", 0))
    with socket.create_server(("127.0.0.1", 0)) as free:
        p.address = free.getsockname()
    temporary = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (p.dir / "conf").write_text(f"""daemon off; pid pid; events {{}} http {{ access_log off; {temporary}
        server {{ listen 127.0.0.1:{p.address[1]};
                  location / {{ proxy_pass http://127.0.0.1:{p.upstream.getsockname()[1]}; }} }} }}""")
    p.start([shutil.which("nginx", path="/usr/sbin") or require("nginx"), "-p", p.dir, "-c", "conf", "-e", "log"],
            user="nobody")


def start_pool(kind, stripped):
    def start(p):
        shutil.copy(workload("pool"), p.dir / "unheard-of")
        if stripped:
            run([require("strip"), p.dir / "unheard-of"])
        p.start([p.dir / "unheard-of", kind])
    return start


STARTERS = {
    "java": start_java, "go": start_go, "mariadb": start_mariadb, "postgres": start_postgres, "nginx": start_nginx,
    "python": lambda p: p.start(["/usr/bin/python3", "-c", PYTHON]),
    "shell": lambda p: p.start(["bash", "-c", "sleep 1000 | cat & while sleep 0.5; do :; done & read -r"]),
    "condition": start_pool("condition", False), "poll": start_pool("poll", False),
    "condition-stripped": start_pool("condition", True), "poll-stripped": start_pool("poll", True),
}


@pytest.fixture(scope="module")
def resting(module_daemon):
    """Gives a program by name, and a window in which it was at rest. A missing one skips its test."""
    d = module_daemon(config="budget = 0\n[waits]\nfrequency = 20\n")
    programs, missing = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for name, start in STARTERS.items():
            programs[name] = Program(d, name, Path(folder))
            try:
                start(programs[name])
            except pytest.skip.Exception as reason:
                missing[name] = reason
        time.sleep(10)
        rests = dict.fromkeys(programs, programs["poll"].watch(1.5))

        def get(name):
            if name in missing:
                raise missing[name]
            p = programs[name]
            if p.threads(rests[name]) >= 0.5:  # A busy machine may not have had its unwind tables yet.
                rests[name] = p.watch_until(lambda window: p.threads(window) < 0.5, 1.5)
            p.assert_rests(rests[name])
            return p, rests[name]

        yield get
        d.cgroup.kill()


def locks(p, window):
    return p.ask("locks", "--user", "--by", "class,type", *window)["rows"]


@pytest.mark.parametrize("name", ["condition", "poll", "condition-stripped", "poll-stripped"])
def test_a_second_wait_inside_a_job_shows_in_a_program_that_profd_does_not_know(resting, name):
    p, rest = resting(name)
    p.say("")
    window = p.watch_held_up(2)
    p.assert_held_up(rest, window, "poll" if "poll" in name else "futex", 3)
    if "stripped" not in name:
        assert all("beta" in stack["frames"] for stack in p.shown(window))
        assert p.ask("callers", "alpha_inner", "--signal", "waits", *window)["rows"][1]["symbol"] == "alpha"
    if name == "condition":
        assert not locks(p, rest) and [row["class"] for row in locks(p, window)] == ["peer"]


def test_a_new_program_is_understood_within_seconds(resting):
    p = Program(resting("poll")[0].d, "new", resting("poll")[0].dir)
    start_pool("condition", True)(p)
    since = p.now()
    # A resting place is learned from whole stacks, and the copy's unwind table is still to come.
    wait_until(lambda: any(s["cause"] == "futex" and "[truncated]" not in s["frames"]
                           for s in p.shown(("--since", since), "--all")), interval=0.2)
    rest = "--since", since, *p.watch(2)[2:]
    p.say("")
    window = p.watch_held_up(2)
    assert p.threads(rest, cause="futex") < 0.5
    p.assert_held_up(rest, window, "futex", 3)


@pytest.mark.wide
def test_an_outage_under_a_shallower_stack_than_the_rest_still_shows_after_half_a_minute(resting):
    known = resting("poll")[0]
    pool, python = (Program(known.d, name, known.dir) for name in ("long-pool", "long-python"))
    start_pool("condition", False)(pool)
    python.start(["/usr/bin/python3", "-c", PYTHON_DEADLOCK])
    time.sleep(10)
    pool.say("")
    python.say("")
    time.sleep(33)
    window = pool.watch()
    assert sum(s["threads"] for s in pool.shown(window) if "beta" in s["frames"]) == pytest.approx(3, rel=0.35)
    assert python.threads(window, cause="futex") == pytest.approx(4, rel=0.35)


def test_shells_and_their_sleep_loops_stay_out_of_the_way(resting):
    p, _ = resting("shell")
    p.assert_rests(p.watch())


def test_postgresql_backends_behind_a_row_lock_show(resting):
    p, rest = resting("postgres")
    holder = p.d.cgroup.spawn([postgres_program("psql"), "-q", *p.login], stdin=PIPE, stdout=DEVNULL)
    holder.stdin.write("begin; update pgbench_branches set bbalance = 0;\n")
    holder.stdin.flush()
    window = p.watch_held_up(6)
    p.assert_held_up(rest, window, "database lock", 8)
    assert "ProcSleep" in p.shown(window)[0]["frames"]
    assert locks(p, window)[0]["class"] == "row or table lock"
    assert "ProcSleep" in p.page(window).most_common(1)[0][0]
    p.client.kill()


def test_mariadb_connections_behind_a_row_lock_show(resting):
    p, rest = resting("mariadb")
    for client in p.clients:
        client.stdin.write("begin; update d.t set n = n + 1 where id = 1;\n")
        client.stdin.flush()
    window = p.watch_held_up(3)
    p.assert_held_up(rest, window, "database lock", 4)
    assert locks(p, window)[0]["wait_ns"] > 2e9


def test_a_java_monitor_and_lock_show_but_not_the_idle_pool_or_collector(resting):
    p, rest = resting("java")
    assert not locks(p, rest)
    p.say("monitor fighter")
    window = p.watch_held_up(4, type="Java monitor")
    p.assert_held_up(rest, window, "futex", 5)
    assert [row["class"] for row in locks(p, window)] == ["Java monitor"]

    p.say("lock pool")
    p.say("lock locker")
    window = p.watch_held_up(9, type="Java lock")
    threads = {}
    for stack in p.shown(window, "--by", "thread", "--cause", "futex"):
        name = stack["thread"].rstrip("0123456789")
        threads[name] = threads.get(name, 0) + stack["threads"]
    assert set(threads) == {"fighter", "pool-2-thread-", "locker"}
    assert threads["pool-2-thread-"] + threads["locker"] == pytest.approx(11, rel=0.35)
    assert {row["class"] for row in locks(p, window)} == {"Java monitor", "Java lock"}


def test_python_threads_wait_for_the_gil_by_name(resting):
    p, rest = resting("python")
    p.say("")
    window = p.watch_held_up(1, type="GIL")
    p.process.kill()
    assert p.threads(window, type="GIL") > 1
    p.assert_leads_in_every_view(rest, window, "futex")
    assert p.threads(window) == pytest.approx(p.threads(window, type="GIL"), abs=0.3)
    assert [row["lock"] for row in p.ask("locks", "--user", "--by", "lock", *window)["rows"]] == [f"{p.process.pid}:GIL"]
    assert "GIL" in p.d.ctl("waits", "--cgroup", p.cgroup.name, *window).stdout


def test_go_shows_the_holder_of_a_mutex_but_its_queued_goroutines_have_no_thread(resting):
    p, rest = resting("go")
    p.say("")
    window = p.watch_held_up(0.5)
    p.assert_held_up(rest, window, "file lock", 1)
    assert "main.holdMutex" in p.shown(window)[0]["frames"]
    assert p.threads(window) == pytest.approx(1, abs=0.35)


def test_nginx_shows_while_its_upstream_is_slow_and_not_afterwards(resting):
    p, rest = resting("nginx")
    with socket.create_connection(p.address) as client:
        for _ in range(2):  # The second request reuses the client's connection.
            client.sendall(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
            with p.upstream.accept()[0] as upstream:
                upstream.recv(4096)
                window = p.watch()
                upstream.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
            assert client.recv(4096).startswith(b"HTTP/1.1 200")
            p.assert_held_up(rest, window, "poll", 1)
            assert p.shown(window)[0]["type"] == "reply"
        p.assert_rests(p.watch())
