"""What profd, with every default, takes from a real server's throughput and adds to its p99.

Each round is one run with profd between two without, and the figure is the median of the rounds. The
server and its client share the machine and keep it busy, so all that profd uses is taken from them.
"""
import os
import re
import shutil
import socket
import statistics

from harness import require, run, wait_until
from live.test_held_up import postgres_program

ROUNDS = int(os.environ.get("PROFD_BENCH_ROUNDS", "15"))
SECONDS = int(os.environ.get("PROFD_BENCH_SECONDS", "10"))  # One interval, so that each run pays for one drain.
NGINX = """
daemon off; pid nginx.pid; error_log stderr; worker_processes auto; events {{}}
http {{ access_log off; keepalive_requests 1000000; server {{ listen 127.0.0.1:{port}; root .; }} }}
"""
WRK_REPORT = 'done = function(all, latency) print("result", all.requests / all.duration * 1e6, latency:percentile(99)) end'


def compare(d, report, title, load):
    """`load(seconds)` returns the requests a second and their p99 in microseconds."""
    load(SECONDS)  # The server's caches and profd's tables are filled once.
    d.stop()
    before, rounds = load(SECONDS), []
    for _ in range(ROUNDS):
        d.start()
        load(max(SECONDS // 3, 1))  # A new daemon first loads those tables.
        during = load(SECONDS)
        assert d.json("top")["samples"]
        d.stop()
        after = load(SECONDS)
        rounds.append([100 * (2 * ours / (first + last) - 1) for first, ours, last in zip(before, during, after)])
        before = after
    for name, unit, changes in (("throughput", "% lower", [-rate for rate, _ in rounds]),
                                ("p99", "% longer", [p99 for _, p99 in rounds])):
        report(f"{title}: {name}", statistics.median(changes), unit, at_most=1)
        report("  its standard error", statistics.stdev(changes) / ROUNDS ** 0.5, "%")
    report("  with no profiler", before[0], "a second")
    report("  p99 with no profiler", before[1], "us")


def bench_postgres_under_pgbench(daemon, report, public_tmp):
    """Only selects: with writes, checkpoints and the disk change each run by far more than profd does."""
    d, pgbench = daemon(), postgres_program("pgbench")
    login = ["-h", public_tmp, "-U", "test", "postgres"]
    shutil.chown(public_tmp, "nobody")
    run([postgres_program("initdb"), "-N", "-A", "trust", "-U", "test", "data"], user="nobody", cwd=public_tmp)
    d.spawn([postgres_program("postgres"), "-D", "data", "-k", public_tmp, "-h", "", "-F"], user="nobody", cwd=public_tmp)
    wait_until(lambda: run([pgbench, "-i", "-s", "2", *login], check=False).returncode == 0, timeout=90, interval=0.5)

    def load(seconds):
        d.run([pgbench, "-n", "-S", "-c", str(4 * os.cpu_count()), "-T", str(seconds), "-l", *login], cwd=public_tmp)
        log, = public_tmp.glob("pgbench_log.*")
        times = sorted(int(line.split()[2]) for line in log.read_text().splitlines())
        log.unlink()
        return len(times) / seconds, times[len(times) * 99 // 100]

    compare(d, report, "PostgreSQL under pgbench", load)


def bench_nginx_under_wrk(daemon, report, public_tmp):
    wrk = require("wrk")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (public_tmp / "index.html").write_text("x" * 4096)
    (public_tmp / "nginx.conf").write_text(NGINX.format(port=port))
    (public_tmp / "report.lua").write_text(WRK_REPORT)
    d = daemon()
    d.spawn([require("nginx"), "-p", public_tmp, "-c", "nginx.conf", "-e", "stderr"])
    wait_until((public_tmp / "nginx.pid").exists)  # It listens before it writes that.

    def load(seconds):
        text = d.run([wrk, "-t", "1", "-c", "32", "-d", str(seconds), "-s", public_tmp / "report.lua",
                      f"http://127.0.0.1:{port}/"]).stdout
        assert "Non-2xx" not in text and "Socket errors" not in text, text
        return tuple(map(float, re.search(r"result\s+(\S+)\s+(\S+)", text).groups()))

    compare(d, report, "nginx under wrk", load)
