"""Ten scenes that no rule was written or tuned for, so that their score says how well the rules carry over.

Once a rule has been changed for one of them, move it to on_host.py and write a new one.
"""

from harness import require
from scenes import servers
from scenes.on_host import ON_ONE_CPU
from scenes.score import Scene, Truth
from scenes.stage import FUNCTIONS

PROXY = """
import socket, sys, threading
listen, upstream = ((host, int(port)) for host, port in (word.split(":") for word in sys.argv[1:]))

def forward(client):
    server = socket.create_connection(upstream)
    while request := client.recv(100):
        server.sendall(request)
        client.sendall(server.recv(100))

listener = socket.create_server(listen)
while True:
    threading.Thread(target=forward, args=[listener.accept()[0]]).start()
"""


def python_with_fault(s, statement, **clients):
    """gunicorn, whose function runs the statement while the file "faulty" exists."""
    function = s.pick(FUNCTIONS)
    servers.write_app(s, function, f"if os.path.exists('faulty'): {statement}")
    s.staged("get", threads=2, pause_ms=200, target=servers.gunicorn(s)[1], **clients)
    return function


def java_deadlock(s):
    jvm = servers.java(s, "deadlock", 0)
    yield
    s.change("touch faulty", undo="rm faulty")
    yield Truth("deadlock", jvm.pid, "transfer")


def python_leak(s):
    function = python_with_fault(s, f"kept.append(b'x' * {s.between(200, 400)}_000)", outside=True)
    yield
    s.change("touch faulty", undo="rm faulty")
    yield Truth("leak", "gunicorn", function, raised_within=120)


def python_view_that_sleeps(s):
    function = python_with_fault(s, f"time.sleep({s.between(8, 20) / 10})")
    yield
    s.change("touch faulty", undo="rm faulty")
    yield Truth("process", "gunicorn", function)


def redis_list_that_nobody_reads(s):
    server, address, client = servers.redis(s)
    s.staged("ask", target=address)
    yield
    s.start("redis-cli", [*client, "-r", -1, "-i", 0.02, "rpush", "jobs", "x" * s.between(40_000, 70_000)], outside=True)
    yield Truth("leak", server.pid, raised_within=120)


def slow_server_behind_a_proxy(s):
    front, back, threads = s.free_address(), s.free_address(), s.between(2, 4)
    server = s.staged("answer", threads=threads, pause_ms=0, size=s.between(400, 900) * 1000, target=back)
    (s.dir / "proxy.py").write_text(PROXY)
    s.start("proxy", [require("python3"), "proxy.py", front, back])
    s.staged("ask", threads=threads, target=front)
    yield
    s.fail(server)
    yield Truth.of("process", server)


def postgres_migration(s):
    session = servers.postgres(s)
    yield
    yield Truth("lock", session("begin; alter table pgbench_accounts add column note text"))


def stopped_by_a_signal(s):
    service = s.staged("compute", threads=3, work_us=s.between(700, 1200))
    yield
    s.change(f"kill -STOP {service.pid}", undo=f"kill -CONT {service.pid}")
    yield Truth("stopped", service.pid)


def python_more_traffic(s):
    servers.write_app(s, s.pick(FUNCTIONS))
    address = servers.gunicorn(s)[1]
    s.staged("get", threads=1, pause_ms=40, target=address, outside=True)
    yield
    s.staged("get", threads=s.between(4, 5), pause_ms=40, target=address, outside=True)
    yield Truth("load", "gunicorn")


def script_that_stops_pausing(s):
    (s.dir / "watch.sh").write_text("while :; do /bin/true; [ -e faulty ] || sleep 1; done")
    script = s.start("watch", ["bash", "watch.sh"])
    yield
    s.change("touch faulty", undo="rm faulty")
    yield Truth("forks", script.pid)


def compression_beside_a_service(s):
    s.staged("compute", threads=4, pause_ms=30, work_us=s.between(1000, 2000), prefix=["nice", *ON_ONE_CPU])
    yield
    job = s.start("xz", [*ON_ONE_CPU, "bash", "-c", f"exec {require('xz')} -1 -T{s.between(3, 5)} </dev/urandom >/dev/null"])
    yield Truth("neighbour", job.pid)


SCENES = [
    *map(Scene, (java_deadlock, python_leak, python_view_that_sleeps, redis_list_that_nobody_reads,
                 slow_server_behind_a_proxy, postgres_migration, stopped_by_a_signal, python_more_traffic)),
    Scene(script_that_stops_pausing, turn=1),
    Scene(compression_beside_a_service, turn=2),
]
