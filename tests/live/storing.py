"""What the live and the soak tests of the store share."""

import random
import time

from harness import wait_until

BUSY = "while :; do :; done"
CPU_ONLY = "budget = 0\n" + "".join(f"[{name}]\nenabled = no\n" for name in ("waits", "locks", "latency"))


def away_from_the_hour(seconds=30):
    """An interval of an hour closes on the hour, so this waits until that is so many seconds off."""
    wait_until(lambda: time.time() % 3600 < 3600 - seconds, timeout=seconds + 10)


def stored_until(d):
    return d.json("status")["store"]["until_ns"]


def window_until(ns):
    return ["--since", "1d", "--until", f"@{ns // 10**9}.{ns % 10**9:09}" if ns else "1h"]


def closed_so_far(d):
    """The window of all that is stored, and its samples. The open interval is only in memory."""
    window = window_until(stored_until(d))
    return window, d.json("top", *window)["samples"]


def assert_still_there(d, window, samples):
    assert d.json("top", *window)["samples"] == samples


def kill_and_start(d, rng, within, start_within):
    """Kills it within so many seconds, and now and then once more, while it starts."""
    time.sleep(rng.uniform(0, within))
    d.kill()
    if rng.random() < 0.4:
        d.start(wait=False)
        time.sleep(rng.uniform(0, start_within))
        d.kill()
    d.start()


def kill_at_random_moments(daemon, kills):
    """With ten writes a second, some kills land in the middle of one."""
    rng = random.Random(7)
    d = daemon("--interval", "100ms", config=CPU_ONLY)
    d.spawn(BUSY)
    wait_until(lambda: closed_so_far(d)[1], timeout=30)
    for _ in range(kills):
        window, samples = closed_so_far(d)
        kill_and_start(d, rng, 0.25, 0.05)
        assert_still_there(d, window, samples)
    assert samples > 0 and "damaged" not in d.log
    assert not list(d.state_dir.glob("*damaged*"))
