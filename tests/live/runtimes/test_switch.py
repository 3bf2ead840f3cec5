"""Turning the runtimes off."""
import pytest
from harness import wait_until
from live.languages import CONFIG, PROGRAMS, holding, running, stacks, whole


@pytest.mark.parametrize("config, has_frames", [
    (CONFIG + "[runtimes]\nenabled = no\n", False),
    ("preset = small\n" + CONFIG, False),
    ("preset = small\n" + CONFIG + "[runtimes]\nenabled = yes\n", True),
], ids=["off", "small", "small-and-on"])
def test_the_configuration_decides_whether_a_runtime_is_read(daemon, config, has_frames):
    d = daemon(config=config)
    with running(d, ["/usr/bin/python3", PROGRAMS / "shapes.py", "split"]) as process:
        wait_until(lambda: holding(stacks(d, process.pid), "spin") or whole(stacks(d, process.pid)).total() > 700,
                   timeout=30)
        assert bool(d.json("status")["symbols"]["runtimes"]) == has_frames
        assert has_frames or not holding(stacks(d, process.pid), "spin")
