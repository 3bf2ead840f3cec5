"""The socket: who may use it, Varlink's rules, and clients that misbehave."""
import json
import os
import resource
import socket

import pytest
from harness import TOP, VarlinkError, require, run, wait_until

STATUS = b'{"method": "io.profd.daemon.Status"}\0'
INFO = b'{"method": "org.varlink.service.GetInfo"}\0'

pytestmark = pytest.mark.sanitize


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config="group = users\n")


def exchange(d, data):
    """Sends, closes the sending half, and returns every reply."""
    with d.connect() as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        received = b"".join(iter(lambda: client.recv(65536), b""))
    return [json.loads(text) for text in received.split(b"\0")[:-1]]


def test_members_may_read_and_others_may_not(d):
    assert d.ctl("top", user="nobody", groups=["users"]).returncode == 0
    refused = d.ctl("top", user="nobody", check=False)
    assert refused.returncode == 1 and "group" in refused.stderr and refused.stderr.count("\n") == 1


def test_the_peer_is_checked_even_if_the_socket_is_open_to_all(d):
    os.chmod(d.socket, 0o666)
    refused = d.ctl("status", user="nobody", check=False)
    os.chmod(d.socket, 0o660)
    assert refused.returncode == 1 and "only root and members" in refused.stderr


def test_pipelined_calls_are_answered_in_order_and_oneway_ones_never(d):
    oneway = b'{"method": "io.profd.daemon.Status", "oneway": true}\0'
    replies = exchange(d, STATUS + oneway + INFO + b'{"method": "io.profd.daemon.Nope"}\0')
    assert len(replies) == 3
    assert replies[0]["parameters"]["pid"] == d.pid and replies[1]["parameters"]["product"] == "profd"
    assert replies[2]["error"] == "org.varlink.service.MethodNotFound"


def test_an_outside_client_lists_and_calls_the_methods(d, tmp_path):
    if not os.path.isdir("/usr/share/gocode/src/github.com/varlink"):
        pytest.skip("golang-github-varlink-go-dev is not installed")
    run([require("go"), "build", "-o", tmp_path / "client", f"{TOP}/tests/live/varlink_client.go"],
        env={"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}, timeout=150)
    d.run(["timeout", "0.3", "sh", "-c", "while :; do :; done"], check=False)
    *methods, reply = run([tmp_path / "client", d.socket, "io.profd.profile.Top", '{"sort": ["comm"]}']).stdout.splitlines()
    assert json.loads(reply)["rows"][0]["comm"] == "sh"
    assert len(methods) > 20
    for method in methods:
        for answer in exchange(d, json.dumps({"method": method}).encode() + b"\0"):
            assert "MethodNotFound" not in answer.get("error", ""), method
    with pytest.raises(VarlinkError, match="InterfaceNotFound"):
        d.call("org.varlink.service.GetInterfaceDescription", {"interface": "no.such"})


@pytest.mark.parametrize("data", [b"hello\0", b"[]\0", b"\0", b'{"method": "\xff"}\0', b'{"a":' * 40 + b"1" + b"}" * 40 + b"\0",
                                  b"{}\0", b'{"method": "io.profd.daemon.Status", "parameters": 3}\0',
                                  b'{"method": "io.profd.daemon.Status", "upgrade": true}\0'], ids=range(8))
def test_a_malformed_request_gets_an_error(d, data):
    assert "Invalid" in exchange(d, data)[0]["error"]


def test_a_request_without_end_is_cut_off(d):
    with d.connect() as client:
        with pytest.raises((BrokenPipeError, ConnectionResetError)):
            for _ in range(1024):
                client.sendall(b" " * (1 << 20))
        assert b"limit" in client.recv(4096)
    assert d.json("status")["pid"] == d.pid


def test_a_client_that_never_reads_is_dropped_while_others_are_served(d):
    with d.connect() as client:
        client.sendall(INFO * 1400)
        assert d.json("top")["host"]
        client.setblocking(False)

        def dropped():
            try:
                client.send(b" ")
            except BlockingIOError:
                return False
            except (BrokenPipeError, ConnectionResetError):
                return True

        wait_until(dropped, timeout=40)


def test_a_thousand_idle_connections_keep_nobody_out(d):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))

    def descriptors():
        return len(os.listdir(f"/proc/{d.pid}/fd"))

    before = descriptors()
    clients = [d.connect() for _ in range(1000)]
    assert d.json("top")["host"]
    assert descriptors() <= before + 140
    for client in clients:
        client.close()
    wait_until(lambda: descriptors() <= before + 10)
