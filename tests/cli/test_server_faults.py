"""Each allocation of a request fails in turn: the client gets the right answer or none."""
import json
import mmap
import socket
import struct

import pytest
from cli.planted import plant
from harness import TOP, require, run

WHO = {"comm": "a", "pid": 7, "cgroup": "/a.service", "unit": "a.service"}
INTERVAL = {
    "start": -60,
    "cpu": [{**WHO, "stack": "main;work;vfs_read_[k]", "count": 75, "during": "call"}, {**WHO, "stack": "main;idle"}],
    "waits": [{**WHO, "stack": "main;io_schedule_[k]", "ns": 10**9, "cause": "disk", "state": "uninterruptible"}],
    "locks": [{**WHO, "stack": "main;f_[k]", "ns": 5000, "lock": "l", "class": "l", "type": "mutex", "caller": "f+0x1"}],
    "timings": [{**WHO, "probe": "call", "ns": 10**6, "count": 9, "on_cpu_ns": 1000}],
    "calls": [{**WHO, "probe": "call", "stack": "main;work", "duration_ns": 10**6}],
    "accounts": [{"cgroup": "/a.service", "unit": "a.service", "value": [10**9]}],
    "counters": [{"kind": "loss", "topic": "cpu", "name": "map_full", "value": 3}],
}
CALLS = {
    "org.varlink.service.GetInfo": {},
    "io.profd.profile.Top": {"query": {"comm": "a*"}, "sort": ["symbol", "pid"], "children": True},
    "io.profd.profile.Tree": {"symbol": "work"},
    "io.profd.profile.Profile": {},
    "io.profd.profile.Timeline": {},
    "io.profd.latency.Latency": {"name": "call"},
    "io.profd.latency.Why": {"name": "call"},
    "io.profd.waits.Waits": {},
    "io.profd.locks.List": {},
    "io.profd.memory.List": {},
    "io.profd.cgroups.List": {},
}


@pytest.fixture(scope="module")
def failing(module_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    run([require("gcc"), "-shared", "-fPIC", f"{TOP}/tests/cli/preload/fail_malloc.c", "-o", folder / "fail.so"])
    (folder / "count").write_bytes(bytes(8))
    d = module_daemon("--no-collect", state_dir=plant(folder / "s", [INTERVAL]),
                      env={"LD_PRELOAD": str(folder / "fail.so"), "FAIL_MALLOC": str(folder / "count")})
    with open(folder / "count", "r+b") as file, mmap.mmap(file.fileno(), 8) as countdown:
        yield d, countdown


def ask(d, method):
    """Every reply, or None for an error or a dropped connection."""
    try:
        with d.connect() as client:
            client.sendall(json.dumps({"method": method, "parameters": CALLS[method], "more": True}).encode() + b"\0")
            client.shutdown(socket.SHUT_WR)
            received = b"".join(iter(lambda: client.recv(65536), b""))
    except (BrokenPipeError, ConnectionResetError):
        return None
    replies = [json.loads(text) for text in received.split(b"\0")[:-1]]
    return replies if replies and "error" not in replies[-1] and not replies[-1].get("continues") else None


@pytest.mark.parametrize("method", CALLS)
def test_a_failed_allocation_never_gives_a_wrong_answer(failing, method):
    d, countdown = failing
    right, failures = ask(d, method), 0
    assert right
    for nth in range(1, 100_000):
        struct.pack_into("q", countdown, 0, nth)
        answer = ask(d, method)
        (left,) = struct.unpack_from("q", countdown)
        struct.pack_into("q", countdown, 0, 0)
        assert answer is None or answer == right, f"allocation {nth}: {answer}, not {right}"
        failures += answer is None
        if left > 0:
            break
    assert failures > 10 and ask(d, method) == right


def test_a_client_that_leaves_in_mid_reply_harms_nobody(failing):
    d, _ = failing
    for _ in range(200):
        with d.connect() as client:
            client.sendall(b'{"method": "io.profd.profile.Profile", "more": true}\0')
    assert d.json("top")["samples"] == 76
