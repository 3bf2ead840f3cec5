"""Real servers for the scenes on the host. Each function returns when its server is up."""

import functools
import socket
import threading
from pathlib import Path
from subprocess import PIPE

from harness import BUILD, require, run, wait_until
from live.test_held_up import postgres_program
from scenes.stage import JOBS

APP = """
import json, os, time
kept = []

def render_page():
    return json.dumps([{{"id": n, "name": str(n)}} for n in range(2500)]).encode()

def {function}():
    {body}

def app(environ, start_response):
    {function}()
    start_response("200 OK", [])
    return [render_page()[:100]]
"""
NGINX = """
daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; gzip on; gzip_http_version 1.0; gzip_comp_level 6; server {{ listen {address}; root .; }} }}
"""
_compiling = threading.Lock()


def await_listener(address):
    def connects():
        with socket.socket() as probe:
            host, port = address.split(":")
            return probe.connect_ex((host, int(port))) == 0
    wait_until(connects, timeout=90, interval=0.5, what=f"a server at {address}")


def write_app(s, function, body="pass"):
    (s.dir / "shop.py").write_text(APP.format(function=function, body=body))


def gunicorn(s, workers=2):
    """Serves what write_app() wrote. Returns the master and its address."""
    address = s.free_address()
    master = s.start("gunicorn", [require("gunicorn"), "-w", workers, "-b", address, "shop:app"],
                     env={"PYTHONDONTWRITEBYTECODE": 1})
    await_listener(address)
    return master, address


def nginx(s, page_bytes):
    """Compresses one page for each request. Returns its address."""
    address = s.free_address()
    (s.dir / "index.html").write_text(s.random.randbytes(page_bytes // 2).hex())
    (s.dir / "nginx.conf").write_text(NGINX.format(address=address))
    s.start("nginx", [require("nginx"), "-p", s.dir, "-c", "nginx.conf", "-e", "stderr"])
    await_listener(address)
    return address


def redis(s):
    """Returns the server, its address and the command line of a client."""
    address = s.free_address()
    port = address.split(":")[1]
    server = s.start("redis-server", [require("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "",
                                      "--enable-debug-command", "yes"])
    await_listener(address)
    return server, address, [require("redis-cli"), "-p", port]


def postgres(s):
    """Starts it, with pgbench as its steady load. Returns a function that has a new session run
    statements, and returns the pid of its backend once the first of them is done."""
    login = ["-h", s.dir, "-U", "test", "postgres"]
    psql, pgbench = [postgres_program("psql"), "-qAt", *login], postgres_program("pgbench")
    s.sh([postgres_program("initdb"), "-N", "-A", "trust", "-U", "test", "data"], user="nobody")
    s.start("postgres", [postgres_program("postgres"), "-D", "data", "-k", s.dir, "-h", "", "-F"], user="nobody")
    wait_until(lambda: run([pgbench, "-i", "-I", "dtp", *login], check=False).returncode == 0, timeout=90, interval=0.5)
    run([*psql, "-c", "insert into pgbench_branches values (1, 0)"])
    s.start("pgbench", [pgbench, "-n", "-c", s.between(4, 8), "-R", 10, "-L", 1000, "-T", 900, *login])

    def session(first, then=""):
        client = s.process(s.start(s.pick(JOBS), psql, stdin=PIPE, stdout=PIPE))
        client.stdin.write(f"{first}; select pg_backend_pid();\n{then}\n")
        client.stdin.flush()
        return int(client.stdout.readline())
    return session


@functools.cache
def _java_classes():
    run([require("javac"), "-J-XX:TieredStopAtLevel=1", "-d", BUILD / "scenes/java", Path(__file__).with_name("Staged.java")])
    return BUILD / "scenes/java"


def java(s, mode, size, *flags):
    """Runs Staged.java, which is at fault while the file "faulty" exists."""
    with _compiling:
        classes = _java_classes()
    return s.start("java", [require("java"), *flags, "-cp", classes, "Staged", mode, s.between(4, 7), size])
