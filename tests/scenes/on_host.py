"""The staged incidents that need only a cgroup. score.py says what a scene is."""

import os

from scenes import servers
from scenes.score import Scene, Truth
from scenes.stage import FUNCTIONS, MB

ON_ONE_CPU = ["taskset", "-c", max(os.sched_getaffinity(0))]


def lock_in_process(s, mode):
    service = s.staged(mode, size=s.between(400, 2000) * 1000)
    yield
    s.fail(service)
    yield Truth.of("lock", service)


def mutex(s):
    yield from lock_in_process(s, "mutex")


def rwlock(s):
    yield from lock_in_process(s, "rwlock")


def lock_on_file(s, mode, hold_ms):
    s.staged(mode, target=s.dir / "ledger")
    yield
    yield Truth.of("lock", s.job(mode, target=s.dir / "ledger", size=hold_ms * 1000))


def flock_never_released(s):
    yield from lock_on_file(s, "flock", 600_000)


def fcntl_lock(s):
    yield from lock_on_file(s, "fcntl", s.between(1000, 3000))


def deadlock(s):
    service = s.staged("deadlock")
    yield
    s.fail(service)
    yield Truth.of("deadlock", service)


def full_pipe(s):
    os.mkfifo(s.dir / "log")
    reader = s.staged("drain", threads=1, pause_ms=0, work_us=0, size=s.between(1000, 2000) * 1000, target=s.dir / "log")
    s.staged("log", target=s.dir / "log")
    yield
    s.fail(reader)
    yield Truth.of("process", reader)


def client_and_server(s, address, **options):
    threads = s.between(2, 5)
    server = s.staged("answer", threads=threads, pause_ms=0, size=s.between(200, 900) * 1000, target=address, **options)
    s.staged("ask", threads=threads, target=address)
    return server


def slow_local_server(s):
    server = client_and_server(s, s.dir / "socket")
    yield
    s.fail(server)
    yield Truth.of("process", server)


def slow_remote_peer(s):
    address = s.free_address()
    server = client_and_server(s, address, outside=True)
    yield
    s.fail(server)
    yield Truth("remote-peer", words=address)


def redis_slow_command(s):
    server, address, client = servers.redis(s)
    s.staged("ask", target=address)
    yield
    s.start("redis-cli", [*client, "-r", -1, "-i", 0.05, "debug", "sleep", s.between(5, 15) / 10], outside=True)
    yield Truth("process", server.pid, "debugCommand")


def postgres_slow_transactions(s):
    session = servers.postgres(s)
    yield
    slow = f"begin; update pgbench_branches set bbalance = 0; do $$ begin perform pg_sleep({s.between(2, 4)}); end $$; commit;\n"
    yield Truth("lock", session("set statement_timeout = 0", slow * 30), "pg_sleep")


def postgres_idle_in_transaction(s):
    session = servers.postgres(s)
    yield
    yield Truth("lock", session("begin; update pgbench_branches set bbalance = 0"))


def java_monitor(s):
    jvm = servers.java(s, "monitor", s.between(500, 2000))
    yield
    s.change("touch faulty", undo="rm faulty")
    yield Truth("lock", jvm.pid, "reloadPrices")


def leak(s):
    service = s.staged("leak", threads=2, size=s.between(30, 80) * 1024)
    yield
    s.fail(service)
    yield Truth.of("leak", service, raised_within=120)


def crash(s):
    service = s.staged("crash")
    yield
    s.fail(service)
    yield Truth.of("crash", service)


def regression_after_deploy(s):
    shape = dict(threads=2, work_us=1000, size=s.between(5000, 8000))
    old = s.staged("compute", **shape)
    yield
    s.stop(old)
    yield Truth.of("regression", s.staged("compute", old.name, faulty=True, **shape), words="new build")


def gunicorn_regression(s):
    function = s.pick(FUNCTIONS)
    servers.write_app(s, function)
    master, address = servers.gunicorn(s)
    s.staged("get", threads=1, target=address, outside=True)
    yield
    servers.write_app(s, function, f"for n in range({s.between(400, 600)}_000): n * n")
    s.sh(f"kill -HUP {master.pid}")
    yield Truth("regression", "gunicorn", function)


def nginx_more_traffic(s):
    address = servers.nginx(s, s.between(60, 80) * 1024)
    s.staged("get", threads=1, target=address, outside=True)
    yield
    s.staged("get", threads=s.between(4, 5), target=address, outside=True)
    yield Truth("load", "nginx")


def two_faults_at_once(s):
    slow = s.staged("compute", threads=2, work_us=1000, size=s.between(5000, 8000))
    s.staged("flock", target=s.dir / "ledger")
    yield
    job = s.job("flock", target=s.dir / "ledger", size=600_000_000)
    s.fail(slow)
    yield [Truth.of("lock", job), Truth.of("regression", slow)]


def java_collector_thrash(s):
    jvm = servers.java(s, "collector", s.between(660, 700) * 1000, "-Xmx64m", "-XX:+UseSerialGC")
    yield
    s.change("touch faulty", undo="rm faulty")
    yield Truth("collector", jvm.pid, "cacheResults")


def fork_storm(s):
    service = s.staged("fork", threads=1, pause_ms=20, size=s.between(30, 60))
    yield
    s.fail(service)
    yield Truth.of("forks", service)


def noisy_neighbour(s):
    s.staged("compute", threads=3, pause_ms=30, work_us=s.between(1500, 2500), prefix=["nice", *ON_ONE_CPU])
    yield
    yield Truth.of("neighbour", s.job("compute", s.between(3, 6), pause_ms=0, size=10**9, prefix=ON_ONE_CPU))


def kernel_lock(s):
    service = s.staged("map", pause_ms=10, size=s.between(128, 256) * MB)
    yield
    s.fail(service)
    yield Truth.of("kernel-lock", service)


SCENES = [
    *map(Scene, (mutex, rwlock, flock_never_released, fcntl_lock, deadlock, full_pipe, slow_local_server,
                 slow_remote_peer, redis_slow_command, postgres_slow_transactions, postgres_idle_in_transaction,
                 java_monitor, leak, crash, two_faults_at_once)),
    Scene(regression_after_deploy, turn=1),
    Scene(gunicorn_regression, turn=1),
    Scene(nginx_more_traffic, turn=1),
    Scene(noisy_neighbour, turn=2),
    Scene(java_collector_thrash, turn=3),
    Scene(fork_storm, turn=4),
    Scene(kernel_lock, turn=5),
]
