"""Stolen time earns a test another attempt, and excuses nothing."""

import sys

import pytest
from harness import TOP, run

TIMING = "@pytest.mark.timing"
PLANTED = """
import itertools, pytest
from harness import steal
ticks, attempts = itertools.count(step={stolen_ns}), itertools.count(1)
steal.stolen_ns = lambda: next(ticks)
steal.wait_for_calm = lambda: None

@pytest.fixture(scope="module")
def attempt():
    return next(attempts)

{mark}
def test_planted(attempt):
    {body}
"""


@pytest.mark.parametrize("mark, stolen_ns, body, status, disturbed", [
    (TIMING, 10**9, "assert attempt == 2", 0, 1),
    ("", 10**9, "assert attempt == 2", 1, 0),
    (TIMING, 0, "assert attempt == 2", 1, 0),
    (TIMING, 10**9, "assert attempt == 0", 1, 2),
    (TIMING, 10**9, "attempt == 2 or pytest.fail('it crashed')", 1, 0),
])
def test_only_a_timing_assertion_under_steal_is_tried_again(tmp_path, mark, stolen_ns, body, status, disturbed):
    (tmp_path / "test_planted.py").write_text(PLANTED.format(mark=mark, stolen_ns=stolen_ns, body=body))
    result = run([sys.executable, "-m", "pytest", "-p", "harness.steal"], cwd=tmp_path, check=False,
                 env={"PYTHONPATH": TOP / "tests", "PYTEST_PLUGINS": None})
    assert (result.returncode, result.stdout.count("\nDISTURBED ")) == (status, disturbed), result.stdout
