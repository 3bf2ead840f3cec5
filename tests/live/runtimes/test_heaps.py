"""The growth of a runtime's heap is charged to a function of its language."""
import pytest
from harness import require, run
from live.growing import ask, growing, kept, row_of, warm_up
from live.languages import PROGRAMS


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config="budget = 0\n[latency]\nenabled = no\n[locks]\nenabled = no\n")


def check_heap(d, argv, function, *others):
    with growing(d, argv) as process:
        warm_up(d, process, "keep 4", function)
        before = kept(row_of(d, process.pid), function)
        ask(process, "keep 200", *others)
        row = row_of(d, process.pid)
    assert kept(row, function) - before == pytest.approx(200, rel=0.2)
    first = row["stacks"][0]
    assert first["frames"][first["language_frame"]] == function


def test_python(d):
    check_heap(d, ["/usr/bin/python3", PROGRAMS / "grow.py"], "keep_orders", "churn 500")


def test_node(d):
    check_heap(d, [require("node"), "--expose-gc", PROGRAMS / "grow.js"], "keepOrders", "churn 500")


def test_java(d, tmp_path):
    run([require("javac"), "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, PROGRAMS / "Grow.java"])
    check_heap(d, [require("java"), "-XX:-UsePerfData", "-XX:+UseG1GC", "-Xms1g", "-cp", tmp_path, "Grow"],
               "Grow.keepOrders")
