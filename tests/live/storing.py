"""What the live and the soak tests of the store share."""

import random
import time

BUSY = "while :; do :; done"
CPU_ONLY = "budget = 0\n" + "".join(f"[{name}]\nenabled = no\n" for name in ("waits", "locks", "latency"))


def closed_so_far(d):
    """The window of all that is stored, and its samples. The open interval is only in memory."""
    until_ns = d.json("status")["store"]["until_ns"]
    window = ["--since", "1d", "--until", f"@{until_ns // 10**9}.{until_ns % 10**9:09}" if until_ns else "1h"]
    return window, d.json("top", *window)["samples"]


def assert_still_there(d, window, samples):
    assert d.json("top", *window)["samples"] == samples


def kill_at_random_moments(daemon, kills):
    """With ten writes a second, some kills land in the middle of one."""
    rng = random.Random(7)
    d = daemon("--interval", "100ms", config=CPU_ONLY)
    d.spawn(BUSY)
    for _ in range(kills):
        window, samples = closed_so_far(d)
        time.sleep(rng.uniform(0, 0.25))
        d.kill()
        if rng.random() < 0.25:  # And once more, while it starts.
            d.start(wait=False)
            time.sleep(rng.uniform(0, 0.05))
            d.kill()
        d.start()
        assert_still_there(d, window, samples)
    assert samples > 0 and "damaged" not in d.log
    assert not list(d.state_dir.glob("*damaged*"))
