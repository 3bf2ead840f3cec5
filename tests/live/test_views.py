"""The exports and the browser, on what a real daemon sampled."""

import contextlib
import re

import pytest

from cli.export_readers import READERS
from cli.tmux import Terminal
from harness import require, run, workload
from live.stacks import warm

SPIN = "for ((i = 0; i < 200000; i++)); do :; done"


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon()


def test_a_hostile_name_reaches_every_format_as_text(d, tmp_path):
    d.run(r"""printf 'a\xff; <i>"\033[m' >/proc/$$/comm; """ + SPIN)
    for extension, read in READERS.items():
        d.ctl("dump", "-o", tmp_path / f"x.{extension}")
        assert 'a\\xff; <i>"\\x1b[m' in {stack[0] for stack in read(tmp_path / f"x.{extension}")}


def test_pprof_names_the_binary_and_its_build_id(d, tmp_path):
    d.run(SPIN)
    d.ctl("dump", "--comm", "bash", "-o", tmp_path / "x.pprof")
    build_id = re.search(r"Build ID: (\w+)", run([require("readelf"), "-n", require("bash")]).stdout)[1]
    raw = run([require("go"), "tool", "pprof", "-symbolize=none", "-raw", tmp_path / "x.pprof"]).stdout
    assert re.search(rf"^1: \S+ \S+/bash {build_id} \[FN\]$", raw, re.MULTILINE)


def test_the_browser_follows_the_present_and_annotates(d, public_tmp):
    # Its unwind table is loaded under a name that the browser leaves out.
    (public_tmp / "first").symlink_to(workload("hot_loop"))
    warm(d, [public_tmp / "first", "0.1"], "first", judged="two_loops")
    with contextlib.closing(Terminal(public_tmp, d, "--comm", "hot_loop", size=(120, 40))) as terminal:
        terminal.shows("live, last 5m")
        d.run([workload("hot_loop"), "0.5"])
        terminal.selects("two_loops")
        terminal.press("l").shows("5m to ", without=["live"])
        terminal.press("a").shows("two_loops", "next hot spot", "div")
        terminal.selects("%")
        terminal.press("n", "N").selects("%")
        terminal.press("Enter").shows("Callers of two_loops", "main")
        terminal.press("Right").shows("live, last 5m")
