"""profctl metrics, read by promtool and scraped by a real Prometheus."""
import http.client
import json
import os
import re
import resource
import socket
import subprocess
import urllib.parse

import pytest
from harness import BUILD, TOP, require, run, wait_until

SLEEPS = "import time\nfor i in range(300): time.sleep(0.001 + i % 30 * 0.0002)"


def get(port, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request(method, path)
    response = connection.getresponse()
    return response.status, response.getheader("Content-Type"), response.read().decode()


def samples(text):
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")}


@pytest.fixture
def serve():
    started = []

    def serve(socket_path):
        process = subprocess.Popen([f"{BUILD}/profctl", "--socket", socket_path, "metrics", "--listen", "0"],
                                   stderr=subprocess.PIPE, text=True)
        started.append(process)
        return int(re.search(r"http://127\.0\.0\.1:(\d+)/metrics", process.stderr.readline())[1])

    yield serve
    for process in started:
        process.terminate()
        assert process.wait(10) == 0


@pytest.mark.sanitize
def test_promtool_accepts_the_text_and_counters_never_fall(daemon, tmp_path):
    d = daemon("--interval", "200ms", config="retention = 1s\n")
    d.ctl("probe", "add", "syscall:openat")
    odd = d.cgroup.child('a "b\\c} <script>')
    odd.run("for i in $(seq 20); do cat /no/such/file 2>/dev/null || :; done")
    text = d.ctl("metrics").stdout
    run([require("promtool"), "check", "metrics"], input=text)
    before = samples(text)
    assert before['profd_call_errors_total{call="openat",error="ENOENT"}'] >= 20
    usage = next(value for name, value in before.items()
                 if name.startswith("profd_cgroup_cpu_seconds_total") and 'a \\"b\\\\c} <script>' in name)
    assert usage == pytest.approx(odd.cpu_ns() / 1e9, rel=0.1)

    wait_until(lambda: d.json("latency", "openat")["count"] == 0, timeout=30, what="history to expire")
    d.ctl("metrics", "-o", tmp_path / "profd.prom")
    after = samples((tmp_path / "profd.prom").read_text())
    counters = [name for name in before if re.match(r"\w+_(total|count|sum|bucket)\b", name)]
    assert len(counters) > 100 and all(after[name] >= before[name] for name in counters)


def test_a_failed_write_leaves_the_old_file(profctl, tmp_path):
    (tmp_path / "profd.prom").write_text("old")
    assert profctl("--socket", tmp_path / "none", "metrics", "-o", tmp_path / "profd.prom", check=False).returncode == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("profd.prom", "old")]


def test_series_are_bounded(daemon):
    d = daemon(config="preset = small\nwrite_interval = 0\n")
    for batch in range(4):
        children = [d.cgroup.child(f"c{batch}-{i}") for i in range(40)]
        for child in children:
            child.run(["true"])
        found = samples(d.ctl("metrics").stdout)
        for child in children:
            os.rmdir(child.path)
    assert sum(name.startswith("profd_cgroup_cpu_seconds_total") for name in found) == 128
    assert found["profd_metric_rows_dropped_total"] > 0


@pytest.mark.sanitize
def test_the_server_outlasts_idle_clients_and_the_daemon(daemon, serve):
    d = daemon()
    port = serve(d.socket)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(1100)]  # More than the library admits.
    status, kind, _ = get(port, "/metrics")
    assert status == 200 and kind.startswith("text/plain; version=0.0.4")
    assert (get(port, "/")[0], get(port, "/metrics", "POST")[0]) == (404, 405)
    d.stop()
    assert get(port, "/metrics")[0] == 503
    d.start()
    assert get(port, "/metrics")[0] == 200
    for client in idle:
        client.close()


@pytest.mark.timing
def test_prometheus_quantiles_agree_with_profctl_latency(daemon, serve, tmp_path):
    d = daemon()
    d.ctl("probe", "add", "syscall:clock_nanosleep", "--name", "nap")
    d.run(["/usr/bin/python3", "-c", SLEEPS])
    (tmp_path / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s"},
        "rule_files": [f"{TOP}/docs/examples/alerts.yml"],
        "scrape_configs": [{"job_name": "profd", "static_configs": [{"targets": [f"127.0.0.1:{serve(d.socket)}"]}]}]}))
    with open(tmp_path / "log", "w") as log:
        server = subprocess.Popen([require("prometheus"), f"--config.file={tmp_path}/prometheus.yml",
                                   f"--storage.tsdb.path={tmp_path}/data", "--web.listen-address=127.0.0.1:0"], stderr=log)
    try:
        port = int(wait_until(lambda: re.search(r"Listening on\W+address=127\.0\.0\.1:(\d+)",
                                                (tmp_path / "log").read_text()), timeout=60)[1])

        def ask(expression):
            status, _, body = get(port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
            return status == 200 and [float(each["value"][1]) for each in json.loads(body)["data"]["result"]]

        assert wait_until(lambda: ask('profd_call_duration_seconds_count{call="nap"}'), timeout=60) == [300]
        ours = d.json("latency", "nap")
        for percent in (50, 90, 99):
            (theirs,) = ask(f'histogram_quantile({percent / 100}, profd_call_duration_seconds_bucket{{call="nap"}})')
            assert theirs * 1e9 == pytest.approx(ours[f"p{percent}_ns"], rel=0.25)  # A bucket's width.
    finally:
        server.terminate()
        server.wait()


def test_the_example_rules_name_metrics_that_exist():
    run([require("promtool"), "check", "rules", f"{TOP}/docs/examples/alerts.yml"])
    source = open(f"{TOP}/cli/export/prometheus.c").read()
    for name in re.findall(r"profd_(\w+?)(?:_bucket)?\b", open(f"{TOP}/docs/examples/alerts.yml").read()):
        assert f'"{name}"' in source
