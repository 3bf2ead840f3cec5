"""profctl push, against a loopback stand-in for Pyroscope whose bodies `go tool pprof` decodes."""
import contextlib
import gzip
import http.server
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
import urllib.parse

import pytest
from cli.planted import plant
from harness import BUILD, require, run, wait_until

TOO_OLD = "profile with labels '{}' is outside of ingestion window (profile timestamp: x)"
# The default window is five minutes of the clock, which a slow run of this module could outlast.
RECENT = ("--since", "30m")


class StandIn(http.server.ThreadingHTTPServer):
    """`answer(request)` gives a status and a message; what gets 200 is kept in `accepted`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda request: (200, "")
        self.seen, self.accepted = [], []

    def samples(self, tmp_path):
        """Accepted samples by unit."""
        totals = {}
        for unit in {request["labels"].get("unit") for request in self.accepted}:
            files = []
            for request in self.accepted:
                if request["labels"].get("unit") == unit:
                    files.append(tmp_path / f"{len(files)}.pb.gz")
                    files[-1].write_bytes(request["body"])
            raw = run([require("go"), "tool", "pprof", "-symbolize=none", "-raw", *files]).stdout
            totals[unit] = sum(int(count) for count in re.findall(r"^ +(\d+) +\d+: ", raw, re.M))
        return totals


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        url = urllib.parse.urlsplit(self.path)
        request = dict(urllib.parse.parse_qsl(url.query), path=url.path, headers=self.headers, at=time.monotonic(),
                       body=self.rfile.read(int(self.headers["Content-Length"])))
        request["service"], labels = re.fullmatch(r"([\w./-]+)\{([^{}]*)\}", request["name"]).groups()
        request["labels"] = dict(label.split("=") for label in labels.split(","))
        self.server.seen.append(request)
        status, message = self.server.answer(request)
        if status == 200:
            self.server.accepted.append(request)
        body = json.dumps({"code": "unknown", "message": message}).encode() if message else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def interval(start):
    return {"start": start, "cpu": [
        {"comm": "web", "unit": "web.service", "stack": "main;serve", "count": 75},
        {"comm": "db", "unit": "db@a,b}.service", "stack": "main;query;vfs_read_[k]", "count": 25},
        {"comm": "kworker", "stack": "worker_[k]", "count": 1}]}


def each_times(intervals):
    return {"web.service": 75 * intervals, "db@a_b_.service": 25 * intervals, None: intervals}


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    """Two old intervals, a long gap, and six recent ones."""
    starts = [-7200, -7190, *range(-100, -40, 10)]
    store = plant(tmp_path_factory.mktemp("push") / "s", [interval(start) for start in starts])
    return module_daemon("--no-collect", state_dir=store)


@pytest.mark.sanitize
def test_every_sample_arrives_once_with_its_labels(d, server, tmp_path):
    (tmp_path / "token").write_text("s3cret\r\n")
    result = d.ctl("push", server.url, "--since", "1d", "--token-file", tmp_path / "token", "--tenant", "team",
                   "--label", "zone=eu 1")
    assert server.samples(tmp_path) == each_times(8)
    assert f"Pushed {len(server.accepted)} profiles" in result.stdout and "s3cret" not in result.stderr
    assert {request["service"] for request in server.accepted} == {"web", "db_a_b_", "system"}
    for request in server.accepted:
        assert (request["path"], request["format"], request["labels"]["zone"]) == ("/ingest", "pprof", "eu 1")
        assert request["labels"]["host"] and 10 <= int(request["until"]) - int(request["from"]) <= 31
        assert (request["headers"]["Authorization"], request["headers"]["X-Scope-OrgID"]) == ("Bearer s3cret", "team")


def test_what_is_too_old_is_skipped_and_reported(d, server, tmp_path):
    server.answer = lambda request: (422, TOO_OLD) if int(request["from"]) < time.time() - 3600 else (200, "")
    result = d.ctl("push", server.url, "--since", "3h")
    assert server.samples(tmp_path) == each_times(6)
    assert "too old" in result.stdout and "too old" in result.stderr and len(server.seen) == len(server.accepted) + 1


@pytest.mark.timing
def test_it_backs_off_on_429_and_5xx(d, server, tmp_path):
    server.answer = lambda request: {2: (429, "slow down"), 3: (503, "")}.get(len(server.seen), (200, ""))
    d.ctl("push", server.url, *RECENT)
    assert server.samples(tmp_path) == each_times(6)
    assert server.seen[2]["at"] - server.seen[1]["at"] >= 1 and server.seen[3]["at"] - server.seen[2]["at"] >= 2


@pytest.mark.parametrize("status", [401, 403])
def test_refused_credentials_stop_even_a_follower(d, server, tmp_path, status):
    server.answer = lambda request: (status, "no \x1b[2J")
    result = d.ctl("push", "--follow", "--cursor", tmp_path / "cursor", server.url, *RECENT, check=False)
    assert result.returncode == 1 and len(server.seen) == 1
    assert str(status) in result.stderr and "--token-file" in result.stderr and "\x1b" not in result.stderr


def test_a_follower_killed_in_an_outage_catches_up_with_nothing_doubled(d, server, tmp_path):
    words = [f"{BUILD}/profctl", "--socket", d.socket, "push", "--follow", "--cursor", tmp_path / "cursor", server.url,
             *RECENT]
    # By its label, so that a request which outlives the first follower still meets the outage.
    server.answer = lambda request: (200, "") if len(server.accepted) < 4 or "second" in request["labels"] else (502, "")
    with subprocess.Popen(words) as first:
        try:
            wait_until(lambda: len(server.seen) > 4)
            assert "another push" in run(words, check=False).stderr
        finally:
            first.kill()
    with subprocess.Popen([*words, "--label", "second=yes"]) as second:
        try:
            wait_until(lambda: json.loads((tmp_path / "cursor").read_text())["since_ns"] / 1e9 > time.time() - 25, timeout=30)
        finally:
            second.terminate()
    assert second.returncode == 0 and server.samples(tmp_path) == each_times(6)


@pytest.mark.sanitize
def test_a_step_with_no_samples_sends_nothing(d, server):
    assert "no samples" in d.ctl("push", server.url, *RECENT, "--comm", "nobody").stdout and not server.seen


@contextlib.contextmanager
def mock_daemon(directory, *words, env=None):
    """Starts profctl on a socket of ours. Gives the process, and a way to take its next call."""
    def next_call():
        connection = connections.enter_context(listener.accept()[0])
        assert b"io.profd" in connection.recv(4096)
        return connection

    with socket.socket(socket.AF_UNIX) as listener, contextlib.ExitStack() as connections:
        listener.bind(str(directory / "s"))
        listener.listen()
        listener.settimeout(30)
        with subprocess.Popen([BUILD / "profctl", "--socket", directory / "s", *words], text=True,
                              env={**os.environ, **(env or {})}, stderr=subprocess.PIPE) as process:
            try:
                yield process, next_call
            finally:
                process.kill()


@pytest.mark.sanitize
def test_a_follower_outlasts_a_failing_daemon_and_stops_while_one_hangs(server, public_tmp):
    env = {"HOME": str(public_tmp), "XDG_STATE_HOME": "", "STATE_DIRECTORY": ""}
    with mock_daemon(public_tmp, "push", "--follow", server.url, env=env) as (process, next_call):
        with next_call() as connection:
            connection.sendall(b'{"error":"io.profd.daemon.Failed","parameters":{"message":"disk trouble"}}\0')
        next_call()
        process.terminate()
        assert process.wait(30) == 0 and "disk trouble; trying again" in process.stderr.read()
    assert list((public_tmp / ".local/state/profd").glob("push-*.json"))


@pytest.mark.sanitize
def test_the_metrics_server_stops_while_the_daemon_hangs(public_tmp):
    with mock_daemon(public_tmp, "metrics", "--listen", "0") as (process, next_call):
        port = int(re.search(r":(\d+)/metrics", process.stderr.readline())[1])
        with socket.create_connection(("127.0.0.1", port)) as scrape:
            scrape.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
            next_call()
            process.terminate()
            assert process.wait(30) == 0


def test_a_profile_that_is_too_large_is_folded_until_it_fits(daemon, server, tmp_path):
    rows = [{"comm": "a", "stack": f"main;function_{i * 2654435761 % 2**32:x}", "count": 2} for i in range(2000)]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "s", [{"start": -60, "cpu": rows}]))
    server.answer = lambda request: (413, "") if len(request["body"]) > len(server.seen[0]["body"]) / 3 else (200, "")
    d.ctl("push", server.url)
    assert server.samples(tmp_path) == {None: 4000}


@pytest.mark.parametrize("stacks, burst", [(6000, 2 * 2**20), (40, 15_000)])
def test_a_profile_larger_than_the_rate_limits_burst_is_folded_and_the_push_goes_on(
        daemon, server, tmp_path, stacks, burst):
    """The first is over the server's default burst, and the second over one that was lowered."""
    rows = [{"comm": "a", "stack": f"main;{'f' * 450}{i}", "count": 2} for i in range(stacks)]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "s", [
        {"start": -90, "cpu": rows}, {"start": -60, "cpu": rows[:1]}]))
    server.answer = lambda request: (
        (429, "push rate limit (4.0 MiB) exceeded") if len(gzip.decompress(request["body"])) > burst else (200, ""))
    result = d.ctl("push", server.url, *RECENT, timeout=60)
    assert len(gzip.decompress(server.seen[0]["body"])) > burst
    assert server.samples(tmp_path) == {None: 2 * stacks + 2} and "merged into [other]" in result.stderr


def test_a_container_is_a_service_by_its_name_and_resumes_by_it(daemon, server, tmp_path):
    rows = [{"comm": "a", "stack": "main", "unit": unit, "container": container} for unit, container in [
        (f"docker-{'3f' * 32}.scope", "web"), ("kubelet.service", ""), ("kubelet.service", "shop/cart-7d9/app"),
        ("kubelet.service", "shop/cart-7d9/proxy")]]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "s", [{"start": -60, "cpu": rows}]))
    words = ("push", server.url, *RECENT, "--cursor", tmp_path / "cursor")
    server.answer = lambda request: (401, "") if len(server.seen) == 4 else (200, "")
    assert d.ctl(*words, check=False).returncode == 1
    d.ctl(*words)
    assert [(request["service"], request["labels"].get("container")) for request in server.accepted] == [
        ("web", "web"), ("kubelet", None), *[(f"shop/cart-7d9/{name}",) * 2 for name in ("app", "proxy")]]


def test_a_long_gap_is_crossed_though_all_that_follows_is_too_much_for_one_query(daemon, server, tmp_path):
    def busy(start):
        return {"start": start, "cpu": [{"comm": "a", "stack": f"main;f{start}_{i}", "count": 1} for i in range(1500)]}

    store = plant(tmp_path / "s", [busy(start) for start in range(-400, -100, 10)])
    d = daemon("--no-collect", state_dir=store, config="[query]\nmemory = 2M\n")
    assert "memory" in d.ctl("dump", "--since", "1d", check=False).stderr
    d.ctl("push", server.url, "--since", "1d")
    assert server.samples(tmp_path) == {None: 30 * 1500}


def test_tls_is_verified(d, server, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    run([require("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
         "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http", "https")
    refused = d.ctl("push", url, *RECENT, check=False)
    assert refused.returncode == 1 and "--ca-file" in refused.stderr and not server.seen
    d.ctl("push", url, "--ca-file", certificate, *RECENT)
    assert server.samples(tmp_path) == each_times(6)


@pytest.mark.parametrize("flags, words", [
    (["--label", "a b"], "KEY=VALUE"), (["--label", "1a=b"], "digit"), (["--step", "0"], "--step"),
    (["--follow", "--until", "1m"], "--follow"),
    (["--basic-user", "me"], "--token-file"), (["--token-file", "/no/such"], "/no/such"), (["--service", "a{"], "--service")])
def test_bad_settings_are_refused_before_anything_is_sent(d, server, flags, words):
    result = d.ctl("push", server.url, *flags, check=False)
    assert result.returncode in (1, 2) and words in result.stderr and not server.seen
