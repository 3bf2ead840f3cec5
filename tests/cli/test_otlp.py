"""OpenTelemetry profiles, dumped and pushed to a stand-in on loopback, as protoc decodes them."""

import gzip
import http.server
import threading
from collections import Counter

import pytest
from cli import views_data as data
from cli.otlp import read_profiles
from cli.planted import plant

ID = "3f" * 32
RECENT = ("--since", "30m")
PYTHON = "main;python=python3!run;python:/app/cart.py!Cart.total@12;libc.so.6!read;vfs_read_[k]"
CPU = [
    {"pid": 7, "uid": 0, "comm": "web", "thread": "worker", "unit": "web.service", "stack": PYTHON, "count": 75},
    {"comm": "db", "unit": f"docker-{ID}.scope", "container": "db", "stack": "main;query", "count": 20},
    {"comm": "cart", "unit": "kubelet.service", "container": "shop/cart-7d9/app", "stack": "main;add", "count": 4,
     "cgroup": f"/kubepods/pod1/{ID}"},
    {"comm": "kworker", "stack": "[truncated];worker_[k]", "count": 1}]
SERVICES = {"web": 75, "db": 20, "shop/cart-7d9/app": 4, "system": 1}


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    """Four intervals."""
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("otlp") / "s", [{
        "start": -100, "repeat": 4, "cpu": CPU, "machine": {"host": "box"},
        "waits": [{"comm": "web", "cause": "disk", "stack": "main;fsync", "ns": 5000}],
        "locks": [{"comm": "web", "stack": "main;do_mmap_[k]", "ns": 300}],
        "counters": [{"kind": "loss", "topic": "cpu", "name": "map_full", "value": 3}]}]))


def dump(d, *options):
    return read_profiles(d.ctl("dump", "--format", "otlp", *options, text=False).stdout)


def totals(profiles):
    counts = Counter()
    for profile in profiles:
        counts[profile.resource["service.name"]] += sum(sample.value for sample in profile.samples)
    return counts


def times(intervals):
    return {service: count * intervals for service, count in SERVICES.items()}


@pytest.mark.sanitize
def test_each_unit_and_container_is_a_resource_with_the_conventional_attributes(d):
    profiles = dump(d, *RECENT)
    assert totals(profiles) == times(4)
    resources = {it.resource.pop("service.name"): it.resource for it in profiles}
    host = {"host.name": "box", "os.type": "linux"}
    assert resources["system"] == host and resources["web"] == {**host, "profd.unit": "web.service"}
    assert resources["db"] == {**host, "profd.unit": f"docker-{ID}.scope", "container.name": "db", "container.id": ID}
    assert resources["shop/cart-7d9/app"] == {
        **host, "profd.unit": "kubelet.service", "container.name": "app", "container.id": ID,
        "k8s.namespace.name": "shop", "k8s.pod.name": "cart-7d9", "k8s.container.name": "app"}


def test_frames_have_their_types_and_lines_and_samples_their_process(d):
    [profile] = dump(d, *RECENT, "--comm", "web")
    [sample] = profile.samples
    assert [(it.name, it.type) for it in sample.frames] == [
        ("main", "native"), ("run", "native"), ("Cart.total", "cpython"), ("read", "native"), ("vfs_read", "kernel")]
    assert (sample.frames[2].file, sample.frames[2].line, sample.frames[2].mapping) == ("/app/cart.py", 12, "")
    assert sample.frames[3].mapping.endswith("libc.so.6")
    assert sample.attributes == {"process.pid": 7, "process.user.id": 0, "process.executable.name": "web",
                                 "thread.name": "worker"}
    assert profile.duration == 40 * 10**9 and sample.time == profile.time > 10**18
    assert "lost" in profile.attributes["pprof.profile.comment"][0]


@pytest.mark.parametrize(("signal", "types"), [
    ("cpu", ("samples/count", "cpu/nanoseconds")), ("waits", ("off_cpu/nanoseconds", "/")),
    ("locks", ("delay/nanoseconds", "delay/nanoseconds"))])
def test_each_signal_has_the_types_that_pyroscope_files_it_by_and_its_total(d, signal, types):
    profiles = dump(d, *RECENT, "--signal", signal)
    assert {(it.type, it.period_type, it.period > 0) for it in profiles} == {(*types, signal != "waits")}
    total = sum(totals(profiles).values()) * (profiles[0].period or 1)
    assert total == d.json("top", *RECENT, "--signal", signal)["total_ns"]


def test_samples_taken_at_different_rates_keep_their_shares_of_the_time(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path / "s", [{"start": -60, "cpu": [
        {"unit": "slow", "stack": "a", "count": 300, "ns": 3 * 10**9},
        {"unit": "fast", "stack": "b", "count": 1000, "ns": 10**9}]}]))
    assert totals(dump(d)) == {"slow": 975, "fast": 325}


def test_hostile_names_are_valid_strings_and_an_empty_window_is_a_valid_request(daemon, tmp_path):
    d = data.serve_hostile(daemon, tmp_path)
    names = {name for it in dump(d, *data.EARLY_WINDOW) for sample in it.samples for name in sample.names}
    assert names == {name for it in d.json("dump", *data.EARLY_WINDOW)["stacks"] for name in it["frames"]} != set()
    assert dump(d, *data.EARLY_WINDOW, "--comm", "nobody") == []


def test_the_name_of_the_file_implies_otlp(d, tmp_path):
    d.ctl("dump", *RECENT, "-o", tmp_path / "cpu.otlp.pb")
    assert totals(read_profiles((tmp_path / "cpu.otlp.pb").read_bytes())) == times(4)


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def status(code, message):
    """A google.rpc.Status, as the Collector sends it."""
    return code, "application/x-protobuf", b"\x08\x03" + field(2, message.encode())


OK = (200, "application/x-protobuf", b"")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers))
        code, kind, body = answer = self.server.answer(self)
        if answer == OK:
            self.server.accepted.append(self.body)
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """`answer(request)` gives a status, a content type and a body."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.push = ("push", "--protocol", "otlp", f"http://127.0.0.1:{server.server_port}", *RECENT)
        server.seen, server.accepted, server.answer = [], [], lambda request: OK
        server.profiles = lambda: [profile for body in server.accepted for profile in read_profiles(body)]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.sanitize
def test_a_push_sends_every_sample_once_with_its_credentials_and_labels(d, server, tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    d.ctl(*server.push, "--token-file", tmp_path / "token", "--tenant", "team",
          "--label", "deployment.environment.name=prod", "--label", "host.name=alias")
    profiles = server.profiles()
    assert totals(profiles) == times(4)
    assert {(it.resource["deployment.environment.name"], it.resource["host.name"]) for it in profiles} == {
        ("prod", "alias")}
    assert {(path, *(headers[key] for key in ("Content-Type", "Content-Encoding", "Authorization", "X-Scope-OrgID")))
            for path, headers in server.seen} == {
        ("/v1development/profiles", "application/x-protobuf", "gzip", "Bearer s3cret", "team")}


def test_a_push_retries_and_resumes_from_its_cursor_with_nothing_doubled(d, server, tmp_path):
    answers = {2: status(503, "the queue is full"), 4: status(401, "no such token")}
    server.answer = lambda request: answers.get(len(server.seen), OK)
    words = (*server.push, "--cursor", tmp_path / "cursor", "--service", "all")
    result = d.ctl(*words, check=False)
    assert result.returncode == 1
    assert "503: the queue is full; trying again" in result.stderr and "401: no such token" in result.stderr
    d.ctl(*words)
    assert totals(server.profiles()) == {"all": 400}


@pytest.mark.parametrize(("answer", "words"), [
    ((200, "application/x-protobuf", field(1, b"\x08\x01" + field(2, b"no \x1b[2Jroom"))), r"rejected it: no \x1b[2Jroom"),
    ((400, "text/plain", b"invalid label name\n"), "400: invalid label name"),
    ((404, "text/plain", b"404 page not found\n"), "service.profilesSupport")])
def test_a_refusal_fails_the_push_with_the_servers_words(d, server, answer, words):
    server.answer = lambda request: answer
    result = d.ctl(*server.push, check=False)
    assert result.returncode == 1 and words in result.stderr


def test_a_success_with_only_a_warning_is_a_success(d, server):
    server.answer = lambda request: (200, "application/x-protobuf", field(1, field(2, b"deprecated")))
    result = d.ctl(*server.push)
    assert server.seen and result.stdout == f"Pushed {len(server.seen)} profiles.\n"


def test_a_request_that_is_too_large_is_folded_and_keeps_its_service(daemon, server, tmp_path):
    rows = [{"comm": "a", "unit": "big.service", "stack": f"main;function_{i}", "count": 2} for i in range(500)]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "s", [{"start": -60, "cpu": rows}]))
    server.answer = lambda request: status(400, "http: request body too large") if len(request.body) > 10_000 else OK
    assert "merged into [other]" in d.ctl(*server.push).stderr
    assert totals(server.profiles()) == {"big": 1000}
