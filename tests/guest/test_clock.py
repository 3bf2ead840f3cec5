"""A step of the wall clock while an interval is open and has been cut by queries."""
import pytest
from harness.guest import FOR_EMULATION

CONFIG = "budget = off\ninterval = 1h\n" + FOR_EMULATION + "".join(
    f"[{name}]\nenabled = no\n" for name in ("waits", "locks", "latency"))


@pytest.mark.usually_on("6.12")
def test_no_sample_is_lost_or_counted_twice_when_the_clock_is_stepped(guest):
    guest.start_profd(CONFIG)
    guest.sh([guest.workload("hot_loop"), "0.5"])

    def samples():
        return guest.json("top", "--since", "1d", "--comm", "hot_loop")["samples"]

    before = samples()
    assert before > 0
    for step in ("-2 hours", "+2 hours"):
        guest.sh(["date", "-s", step])
        assert samples() == before
        assert samples() == before  # The first query closed the interval, and this one cuts the next.
