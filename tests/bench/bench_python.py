"""Python's stacks in a Flask application under gunicorn: how many are whole, and their shares and cost beside py-spy."""
import math
import re
import shutil
import socket
import struct
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from bench.bench_daemon import MB, bpf_statistics, start, watch  # noqa: F401
from harness import run, wait_until
from harness.base import public_directory
from harness.conda import conda
from live.languages import CONFIG, PROGRAMS, holding, now, share, show, stacks, steady_stacks, whole
from live.stacks import collector

PYTHON = "/usr/bin/python3"
SECONDS = 20
WARM_UP_SECONDS = 5


def py_spy(pid, output, rate, seconds, *options):
    return [conda("py-spy", "py-spy") / "py-spy", "record", "--pid", pid, "--rate", rate, "--duration", seconds,
            "--format", "raw", "--output", output, *options]


def get(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(str(path))
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        reply = client.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.0 200"), reply


@contextmanager
def gunicorn(cgroup, workers=1, clients=2, pause=0.0, python=PYTHON):
    """Yields the pids of the workers, while each client sends one request after another."""
    directory, stop = public_directory(), Event()
    path = directory / "socket"
    master = cgroup.spawn([python, "-B", "-m", "gunicorn", "--preload", "--workers", workers, "--bind", f"unix:{path}",
                           "--log-level", "warning", "--chdir", PROGRAMS, "shop:app"])
    children = Path(f"/proc/{master.pid}/task/{master.pid}/children")

    def load():
        while not stop.wait(pause):
            get(path)
    try:
        wait_until(lambda: len(children.read_text().split()) == workers, timeout=120)
        with ThreadPoolExecutor(clients) as pool:
            loads = [pool.submit(load) for _ in range(clients)]
            try:
                time.sleep(WARM_UP_SECONDS)
                yield children.read_text().split()
            finally:
                stop.set()
                for client in loads:
                    client.result()
    finally:
        master.terminate()
        master.wait()
        shutil.rmtree(directory)


def served(found):
    """The whole stacks. One of a worker starts in gunicorn's main module."""
    return holding(whole(found), "_start", "_run_module_as_main", "Arbiter.spawn_worker")


def bench_planted_loop(daemon, report):
    found = steady_stacks(daemon(config=CONFIG), [PYTHON, PROGRAMS / "shapes.py", "callback"], "compare", samples=1000)
    right = holding(whole(found), "_start", "<module>", "main", "callback")
    report("whole stacks: Python, planted", 100 * share(right, found), "%", at_least=97)


def peer_self_samples(path):
    """py-spy's samples by the innermost function. It leaves out the class."""
    found = Counter()
    for name, count in re.findall(r"([^; \n]+) \([^;\n]*\) (\d+)$", path.read_text(), re.M):
        found[name] += int(count)
    return found


def largest_gap(own, peer):
    """In standard errors, over the peer's ten heaviest functions."""
    errors = []
    for name, _ in peer.most_common(10):
        ours, theirs = own[name] / own.total(), peer[name] / peer.total()
        errors.append(abs(ours - theirs) / math.sqrt(theirs * (1 - theirs) * (1 / own.total() + 1 / peer.total())))
        print(f"{name}: {ours:.2%} beside {theirs:.2%}, {errors[-1]:.1f} standard errors")
    return max(errors)


def own_self_samples(d, pid, found):
    rows = d.json("top", "--pid", pid, "--children", "--limit", "0")["rows"]
    in_python = {row["symbol"] for row in rows if row["dso"].endswith((".py", ">"))}
    own = Counter()
    for stack, weight in found.items():
        own[next(name for name in reversed(stack) if name in in_python).rpartition(".")[2]] += weight
    return own


def bench_shares(daemon, report, tmp_path):
    d = daemon(config=CONFIG)
    with gunicorn(d.cgroup) as (worker,):
        since = now(d)
        run(py_spy(worker, tmp_path / "peer", 197, SECONDS), timeout=600)
        found = stacks(d, worker, "--since", since)
    print(show(found - served(found)))
    report("whole stacks: Python, Flask under gunicorn", 100 * share(served(found), found), "%", at_least=97)

    gap = largest_gap(own_self_samples(d, worker, served(found)), peer_self_samples(tmp_path / "peer"))
    report("largest difference from py-spy in ten functions", gap, "standard errors", at_most=3.5)


def bench_cost_beside_py_spy(daemon, cgroup, report, tmp_path):
    """profd has every default on, and is measured as in bench_daemon.py. The time that py-spy stops the worker is not counted."""
    d, own = start(daemon, cgroup, "[cpu]\nfrequency = 99\n")
    with gunicorn(d.cgroup) as (worker,):
        time.sleep(WARM_UP_SECONDS)
        percent = watch(own, 3 * SECONDS)[0]
        d.stop()
        peer = cgroup.child("peer")
        process = peer.spawn(py_spy(worker, tmp_path / "peer", 99, "unlimited", "--native"))
        time.sleep(WARM_UP_SECONDS)
        peer_percent = watch(peer, SECONDS)[0]
        process.send_signal(2)
        assert process.wait(120) == 0
    report("CPU on a busy gunicorn worker", percent, "%", peer=("py-spy --native", peer_percent), ratio_at_most=0.1)


def unknown_python(directory):
    """A copy whose Py_Version says 3.99, so that it runs the same code and gets native stacks."""
    copy = directory / "python3"
    known, unknown = (struct.pack("<Q", version) for version in (sys.hexversion, 0x036300f0))
    program = Path(PYTHON).read_bytes()
    assert program.count(known) == 1
    copy.write_bytes(program.replace(known, unknown))
    copy.chmod(0o755)
    return copy


def bench_cost_of_a_sample(daemon, report, tmp_path):
    def microseconds(python, has_frames):
        d = daemon(config="budget = 0\n[cpu]\nfrequency = 99\n")
        with gunicorn(d.cgroup, python=python) as (worker,):
            since = now(d)  # Closes the interval, so that the totals are up to date.
            before = collector(d.json("status"), "cpu")
            time.sleep(SECONDS)
            assert bool(served(stacks(d, worker, "--since", since))) == has_frames
            after = collector(d.json("status"), "cpu")
        d.stop()
        return (after["taken_cost_ns"] - before["taken_cost_ns"]) / (after["taken"] - before["taken"]) / 1000

    report("the cost of a sample: Flask, with Python's frames", microseconds(PYTHON, True), "us",
           peer=("native frames alone", microseconds(unknown_python(tmp_path), False)), ratio_at_most=2)


def bench_memory_with_100_workers(daemon, cgroup, report):
    """The daemon, its helpers and readers, and its maps. One request at a time goes to whichever worker accepts it."""
    d, own = start(daemon, cgroup)
    with gunicorn(d.cgroup, workers=100, clients=1, pause=0.02):
        since = now(d)
        resident = watch(own, 2 * SECONDS)[1]
        status = d.json("status")
        found = Counter()
        for line in d.ctl("dump", "--since", since).stdout.splitlines():
            frames, weight = line.rsplit(" ", 1)
            found[tuple(frames.split(";")[1:])] += int(weight)
    report("peak memory with 100 gunicorn workers, maps included", (resident + status["map_bytes"]) / MB, "MB",
           at_most=status["memory_limit_bytes"] / MB)
    right = holding(whole(found), "_start", "_run_module_as_main")
    report("whole stacks: Python, 100 gunicorn workers", 100 * share(right, found), "%", at_least=97)
