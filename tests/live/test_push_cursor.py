"""A push that keeps a cursor, beside a daemon that collects."""

import json
import subprocess
import time

import pytest
from cli.test_push import server
from harness import BUILD, wait_until


@pytest.mark.parametrize("follow", [False, True])
def test_a_restart_of_the_daemon_loses_none_of_the_interval_that_was_open(daemon, server, tmp_path, follow):
    d = daemon("--interval", "3s")
    cursor = tmp_path / "cursor"
    words = ["push", server.url, "--since", "1m", "--step", "1s", "--cursor", cursor]
    with d.spawn(["bash", "-c", "while :; do :; done"]) as load:
        wait_until(lambda: d.json("status")["store"]["until_ns"], timeout=30)
        if follow:
            with subprocess.Popen([BUILD / "profctl", "--socket", d.socket, *words, "--follow"]) as follower:
                try:
                    wait_until(lambda: cursor.exists() and json.loads(cursor.read_text())["sent_ns"] >=
                               d.json("status")["store"]["until_ns"], timeout=30)
                    # More than a step, and less than an interval.
                    wait_until(lambda: 1.5 < time.time() - d.json("status")["store"]["until_ns"] / 1e9 < 2.5)
                finally:
                    follower.terminate()
        else:
            d.ctl(*words)
        sent = d.json("top")["samples"]
        wait_until(lambda: d.json("top")["samples"] > sent)
        load.kill()
    d.restart("--no-collect")
    assert "skipped" not in d.ctl(*words).stderr
    assert sum(server.samples(tmp_path).values()) == d.json("top", "--since", "1h")["samples"] > 0


def test_a_push_that_catches_up_does_not_stop_where_a_query_has_cut_an_interval(daemon, server, tmp_path):
    def stored_until():
        return d.json("status")["store"]["until_ns"]

    d = daemon("--interval", "3s")
    words = ["push", server.url, "--since", "1m", "--step", "1s", "--cursor", tmp_path / "cursor"]
    with d.spawn(["bash", "-c", "while :; do :; done"]) as load:
        start = wait_until(stored_until, timeout=30)
        cut = d.json("top")["until"]
        wait_until(lambda: stored_until() > start, timeout=30)
        load.kill()
    d.ctl(*words, "--until", cut)
    d.restart("--no-collect")
    assert "skipped" not in d.ctl(*words).stderr
    assert sum(server.samples(tmp_path).values()) == d.json("top", "--since", "1h")["samples"] > 0
