"""The daemon killed hundreds of times, and every injected fault instead of a sample of them."""

from harness import BUILD, TOP, run
from live.storing import kill_at_random_moments


def test_hundreds_of_kills_lose_no_closed_interval(daemon):
    kill_at_random_moments(daemon, 300)


def test_every_allocation_and_every_write_may_fail(tmp_path):
    run([BUILD / "tests/unit/test_store_faults"], cwd=TOP, env={"PROFD_EVERY_FAULT": "1", "TMPDIR": tmp_path})
