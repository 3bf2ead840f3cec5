"""profctl symbols, and fetching from a real debuginfod."""

import grp
import json
import pwd
import socket
import subprocess
import urllib.request

import pytest
from harness import require, wait_until
from live.names import (CONFIG, FLAGS, assert_mostly, build_id, problems, samples, spinner,
                        split_debug)

NOBODY_GROUP = grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name
DIRECT = {"no_proxy": "127.0.0.1", "DEBUGINFOD_URLS": None}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def programs(tmp_path):
    """Two stripped programs. Only the first has a debug file in served/."""
    heavy = spinner(tmp_path / "heavy", "heavy_spin", "-g")
    light = spinner(tmp_path / "light", "light_spin", "-g")
    split_debug(heavy, tmp_path / "served/heavy.debug")
    split_debug(light, tmp_path / "withheld/light.debug")
    return heavy, light


@pytest.fixture
def d(daemon, programs):
    d = daemon(*FLAGS, config=f"{CONFIG}group = {NOBODY_GROUP}\n")
    d.run([programs[0], "0.3"])
    d.run([programs[1], "0.1"])
    return d


@pytest.fixture
def server(tmp_path, programs):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    process = subprocess.Popen(
        [require("debuginfod"), "-p", str(port), "-d", tmp_path / "index", "-F", tmp_path / "served"],
        env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def serves():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return direct.open(f"{url}/buildid/{build_id(programs[0])}/debuginfo").read()
        except OSError:
            return False

    try:
        wait_until(serves, timeout=30, what="debuginfod to index its folder")
        yield url
    finally:
        process.kill()
        process.wait()


@pytest.mark.timing
def test_files_are_listed_heaviest_first_with_a_remedy(d, programs):
    reply = d.json("symbols")
    heavy, light = reply["rows"][:2]
    assert (heavy["path"], light["path"]) == tuple(map(str, programs))
    assert (heavy["build_id"], heavy["problem"]) == (build_id(programs[0]), "stripped")
    assert 2 < heavy["self_ns"] / light["self_ns"] < 4.5
    assert reply["unnamed_ns"] == sum(row["self_ns"] for row in reply["rows"])
    text = d.ctl("symbols", user="nobody").stdout
    assert str(programs[0]) in text and text.count("profctl symbols fetch") == 1
    assert d.json("status")["tallies"]["names"]["stripped"] >= heavy["samples"]


@pytest.mark.sanitize
def test_fetch_names_history_and_later_samples(d, programs, server, tmp_path):
    heavy, light = programs
    env = {**DIRECT, "DEBUGINFOD_URLS": server, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
    before = samples(d, "--dso", "heavy").total()
    files = {file["path"]: file for file in d.json("symbols", "fetch", env=env)["files"]}
    assert files[str(heavy)]["installed"]
    assert files[str(light)]["error"] == "no server has it"
    assert_mostly(samples(d, "--dso", "heavy"), "heavy_spin")
    assert "heavy" not in problems(d) and problems(d)["light"] == "stripped"
    assert "heavy.c:" in d.json("top", "--dso", "heavy", "--sort", "srcline")["rows"][0]["srcline"]
    d.run([heavy, "0.1"])
    assert samples(d, "--dso", "heavy")["heavy_spin"] > before


def test_fetch_says_why_it_cannot(d, tmp_path):
    def refusal(*args, status=1, **options):
        env = {**DIRECT, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
        result = d.ctl("symbols", *args, check=False, env=env, **options)
        assert result.returncode == status and result.stderr.count("\n") == 1
        return result.stderr

    assert "DEBUGINFOD_URLS" in refusal("fetch")
    assert "try 'fetch'" in refusal("get", status=2)
    assert "not a build id" in refusal("fetch", "../../x", status=2)
    # Bound but not listening, so that nothing else can answer there.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "only root" in refusal("fetch", "--server", url, user="nobody")
        assert "cannot download" in refusal("fetch", "--server", url)
    assert not (d.state_dir / "debug").exists()


def test_a_snapshot_has_source_lines_only_for_the_file_that_was_sampled(daemon, profctl, public_tmp):
    d = daemon(*FLAGS, config=CONFIG)
    program = spinner(public_tmp / "saved", "saved_spin", "-g")
    d.run([program, "0.1"])
    snapshot = public_tmp / "snapshot"
    d.ctl("snapshot", "-o", snapshot)
    snapshot.chmod(0o644)

    def hottest():
        return json.loads(profctl("--file", snapshot, "top", "--json", "--sort", "symbol,srcline",
                                  user="nobody").stdout)["rows"][0]

    assert hottest()["srcline"].endswith("saved.c:10")
    spinner(program, "other_spin", "-g", f"-Wl,--build-id=0x{build_id(program)}")
    row = hottest()
    assert row["symbol"] == "saved_spin" and "saved.c" not in row["srcline"]
