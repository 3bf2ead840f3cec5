"""The views of a daemon that collects: fresh answers, and real stacks and source lines."""

import re
import time

import pytest

from harness import TOP, run, workload
from live.stacks import warm
from live.storing import away_from_the_hour


@pytest.mark.timing
def test_an_answer_reaches_the_moment_of_asking_and_the_past_cuts_no_interval(daemon):
    away_from_the_hour()
    d = daemon("--interval", "1h")
    first = d.json("top")
    d.run([workload("hot_loop"), "0.3"])
    d.json("top", "--until", first["until"])
    d.run([workload("hot_loop"), "0.3"])
    asked = time.time()
    second = d.json("top", "--since", first["until"])
    assert second["since"] == first["until"]
    assert second["total_ns"] == pytest.approx(0.6e9, rel=0.25)
    # Both runs are between the same two cuts, so its last moments bring in all of it.
    assert d.json("top", "--since", f"@{asked - 0.05}")["since"] == first["until"]


@pytest.mark.sanitize
@pytest.mark.timing
def test_a_real_program_in_every_view(daemon):
    d = daemon("--frequency", "499", "--interval", "1s")
    warm(d, [workload("hot_loop"), "0.05"], "hot_loop", judged="two_loops")
    d.run(["sleep", "1.2"])
    quiet = d.json("top")["until"]
    d.run([workload("hot_loop"), "1"])
    source = (TOP / "tests/workloads/hot_loop.c").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "the hot line" in text)
    hottest = d.json("top", "--sort", "srcline")["rows"][0]
    assert (hottest["srcline"], hottest["function"]) == (f"hot_loop.c:{line}", "two_loops")
    caller = d.json("callers", "two_loops", "--since", quiet)["rows"][1]
    assert caller["symbol"] == "main" and caller["percent"] > 90
    assert d.json("timeline", "--by", "symbol")["series"][0]["name"] == "two_loops"
    change = d.json("diff", "--since", quiet, "--signal", "cpu")["rows"][0]
    assert (change["symbol"], change["noise"]) == ("two_loops", False)
    assert f"Only the cgroup {d.cgroup.name} " in d.ctl("diff", "--since", quiet).stdout


@pytest.mark.timing
def test_a_stripped_program_has_one_row_for_each_function(daemon, tmp_path):
    run(["strip", "-o", tmp_path / "bare", workload("hot_loop")])
    d = daemon("--frequency", "499")
    warm(d, [tmp_path / "bare", "0.05"], "bare")
    since = d.json("top")["until"]
    d.run([tmp_path / "bare", "0.6"])
    hottest = d.json("top", "--comm", "bare", "--since", since)["rows"][0]
    assert re.fullmatch(r"\[bare\+0x[0-9a-f]+\]", hottest["symbol"]) and hottest["self_percent"] > 90
    assert d.json("callers", hottest["symbol"], "--since", since)["rows"][1]["dso"] == "bare"
    assert "in code with no names (bare" in d.ctl("top").stdout
