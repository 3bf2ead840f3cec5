"""The server of `profctl web`: whom it answers, and that it only reads."""

import collections
import concurrent.futures
import contextlib
import json
import socket

import pytest

from cli import views_data as data
from cli.web import serving
from harness import run, tool

DATA_PATHS = ["/api/about", "/api/answer", "/api/stacks", "/api/page", "/api/snapshot"]

pytestmark = pytest.mark.sanitize


@pytest.fixture(scope="module")
def story(module_daemon, tmp_path_factory):
    return data.serve_story(module_daemon, tmp_path_factory.mktemp("story"))


@pytest.fixture(scope="module")
def server(story):
    with serving("--socket", story.socket) as running:
        yield running


def test_it_listens_on_loopback_with_a_new_secret_each_time(story, server):
    with serving("--socket", story.socket, "--since", f"@{data.START}", "--until", f"@{data.GAP}") as second:
        assert (second.host, server.host) == ("127.0.0.1", "127.0.0.1")
        assert len(second.secret) == 32 and second.secret != server.secret
        assert second.address.endswith(f"#since={data.START}000&until={data.GAP}000")


def test_a_port_that_is_taken_and_a_missing_daemon_are_reported_at_once(story, server, profctl, tmp_path):
    taken = story.ctl("web", "--listen", str(server.port), check=False)
    assert (taken.returncode, taken.stdout) == (1, "") and "Address already in use" in taken.stderr
    missing = profctl("web", "--listen", "0", "--socket", tmp_path / "none", check=False)
    assert (missing.returncode, missing.stdout) == (1, "") and "profd is not running" in missing.stderr


@pytest.mark.parametrize("path", DATA_PATHS)
def test_without_the_secret_no_data_is_given(server, path):
    almost = server.secret[:-1] + ("0" if server.secret[-1] != "0" else "1")
    for authorization in (None, "Bearer ", f"Bearer {almost}", f"Bearer {server.secret}0", f"Bearer {server.secret[:-1]}"):
        response = server.get(path, ["top"], Authorization=authorization)
        assert (response.status, response.body[:10]) == (401, b"The secret")


def test_the_secret_in_an_address_opens_the_page_and_no_data(server):
    assert server.get(f"/api/about?secret={server.secret}", Authorization=None).status == 401


def test_on_all_addresses_it_warns_and_prints_a_name_that_it_answers_to(story):
    with serving("--socket", story.socket, listen=("--listen", "0.0.0.0:0")) as running:
        assert running.host == socket.gethostname().lower()
        assert "nothing is encrypted" in running.process.stderr.readline() + running.process.stderr.readline()
        name, running.host = running.host, "127.0.0.1"
        assert [running.get("/api/about", Host=host).status for host in (name, "192.0.2.1", "site.example")] == [200, 200, 403]
        assert running.get("/api/about", Host=name, Authorization=None).status == 401


def test_the_page_itself_holds_nothing_of_the_machine(server):
    for path in ("/", "/page.js", "/page.css"):
        response = server.get(path, Authorization=None)
        assert response.status == 200 and server.secret.encode() not in response.body
        assert b"6.1.0" not in response.body and response.getheader("Set-Cookie") is None
    assert server.get(f"/?secret={server.secret}", Authorization=None).status == 200
    assert server.get("/?secret=stale", Authorization=None).status == 401
    assert server.get("/../etc/passwd").status == 404


@pytest.mark.parametrize("headers, status", [
    ({"Host": "localhost:1234"}, 200), ({"Host": "[::1]:9781"}, 200), ({"Host": "LOCALHOST"}, 200),
    ({"Host": "localhost:1234", "Origin": "http://localhost:1234"}, 200),
    ({"Host": "site.example"}, 403), ({"Host": "localhost.site.example"}, 403), ({"Host": "127.0.0.1.site.example"}, 403),
    ({"Host": "localhost:80@site.example"}, 403), ({"Host": "192.0.2.1"}, 403), ({"Host": ""}, 403),
    ({"Origin": "http://site.example"}, 403), ({"Origin": "null"}, 403), ({"Origin": "http://127.0.0.1:1"}, 403)])
def test_a_tunnel_may_change_the_port_but_no_other_site_is_answered(server, headers, status):
    assert [server.get(path, **headers).status for path in ("/", "/api/about")] == [status, status]


def test_every_response_has_a_strict_policy_and_is_not_stored(server):
    for response in (server.get("/"), server.get("/api/about"), server.get("/api/about", Authorization=None)):
        policy = response.getheader("Content-Security-Policy")
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.getheader("Cache-Control") == "no-store"
        assert response.getheader("Cross-Origin-Opener-Policy") == "same-origin"
        assert response.getheader("Referrer-Policy") == "no-referrer"
        assert response.getheader("Access-Control-Allow-Origin") is None


def test_it_only_reads(server, tmp_path):
    for command in ("boost", "pause", "probe", "run", "mark", "symbols", "dump", "snapshot", "push", "web", "--help", ""):
        assert server.get("/api/answer", [command]).status == 403
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        assert server.get("/api/answer", ["top"], method=method).status == 405
    server.answer("diff", *data.WHOLE_WINDOW, "--shift", "100s", "-o", str(tmp_path / "change.svg"))
    assert server.get("/api/page", ["-o", str(tmp_path / "page.html")]).status == 400
    assert list(tmp_path.iterdir()) == []
    assert server.answer("top", *data.WHOLE_WINDOW, "--file", "/none", "--socket", "/none")["json"]["samples"] == 8000


@pytest.mark.parametrize("path, words, reason", [
    ("/api/answer", ["top", "--sinse", "1h"], "did you mean --since"), ("/api/answer", ["top"] * 65, "too many words"),
    ("/api/stacks", ["--pid", "x"], "takes numbers"), ("/api/stacks", ["--help"], "no window"),
    ("/api/snapshot", ["--since", "never"], "cannot read the time")])
def test_a_refused_query_says_why(server, path, words, reason):
    response = server.get(path, words)
    assert response.status == 400 and reason in response.body.decode()


@pytest.mark.parametrize("words", [["top"], ["waits"], ["locks"], ["latency"], ["why", "nfs_fsync"], ["callers", "hot"]])
def test_an_answer_has_the_json_and_the_words_of_the_command(story, server, words):
    answer = server.answer(*words, *data.WHOLE_WINDOW)
    assert json.loads(json.dumps(answer["json"]), parse_float=lambda text: pytest.approx(float(text))) == story.json(
        *words, *data.WHOLE_WINDOW)
    printed = story.ctl(*words, *data.WHOLE_WINDOW, env={"TZ": "UTC"}).stdout
    numbers = [text for line in answer["lines"] for text, _ in line["spans"] if text[:1].isdigit()]
    assert numbers and all(number in printed for number in numbers)


def test_a_snapshot_is_served_to_many_requests_at_once(server, tmp_path):
    snapshot = tmp_path / "early.profd"
    snapshot.write_bytes(server.get("/api/snapshot", data.EARLY_WINDOW).body)
    with serving("--file", snapshot) as second, concurrent.futures.ThreadPoolExecutor(6) as pool:
        about = json.loads(second.get("/api/about").body)
        assert (about["host"], about["start"], about["end"]) == ("box", data.START * 1000, data.GAP * 1000)
        assert list(pool.map(lambda _: second.answer("top")["json"]["samples"], range(18))) == [4000] * 18


def test_the_time_zone_follows_the_end_of_summer_time(daemon, tmp_path):
    change = 1_698_541_200  # 2023-10-29 01:00 UTC
    d = data.serve(daemon, tmp_path / "state", [{"start": change + step, **data.EARLY} for step in (-3600, 3600)])
    with serving("--socket", d.socket, zone="CET-1CEST,M3.5.0,M10.5.0/3") as running:
        summer, winter = json.loads(running.get("/api/about").body)["zones"]
    assert (summer["name"], winter) == ("CEST", {"start": change * 1000, "name": "CET", "offset": 3_600_000})


def test_it_outlives_the_daemon_and_ends_even_while_that_hangs(daemon, tmp_path):
    d = data.serve_story(daemon, tmp_path / "state")
    with serving("--socket", d.socket) as running:
        d.stop()
        down = running.get("/api/about")
        assert down.status == 503 and b"profd is not running" in down.body
        d.start()
        assert running.get("/api/about").status == 200
        d.suspend()
        waiting = running.send("/api/answer", ["top"])
        assert running.get("/").status == 200
    waiting.close()


def test_idle_connections_keep_nobody_out(server):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection((server.host, server.port)))
        assert server.get("/api/about").status == 200


def test_the_quick_sums_by_label_are_exact_on_history_that_has_lost_functions(tmp_path):
    """With the key dso the daemon reads the functions too, as the page's first screen does not."""
    run([tool("generate_store"), tmp_path, "cpus=2", "span=6m", "store=2M", f"start={data.START}"])
    with serving("--file", tmp_path) as running:
        quick, slow = (running.answer("top", *data.WHOLE_WINDOW, "--limit", "0", "--sort", keys)["json"]
                       for keys in ("unit", "unit,dso"))
    summed = collections.Counter()
    for row in slow["rows"]:
        summed[row["unit"]] += row["self_ns"]
    assert any("rolled up" in notice for notice in slow["notices"]) and quick["notices"] == []
    assert {row["unit"]: row["self_ns"] for row in quick["rows"]} == summed and len(summed) > 1
