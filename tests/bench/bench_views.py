"""How soon a profile is on the screen."""

import random
import subprocess
import time

from cli import views_data as data
from cli.chromium import chromium
from harness import TOP, require, run

STACKS = 100_000
BUILD_SECONDS = 60
# Resolves in the frame after the work, when that has been painted.
PAINTED = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"


def distinct_stacks(count):
    """Walks through a call graph of 20,000 functions, 15 to 45 frames deep, that fork late."""
    chance = random.Random(6)
    stacks = set()
    while len(stacks) < count:
        function, frames = 0, ["main"]
        for depth in range(chance.randint(15, 45)):
            branch = int(chance.expovariate(4 if depth < 10 else 1))
            function = (function * 7919 + branch * 104729 + 1) % 20_000
            frames.append(f"module_{function % 97}::function_{function}")
        stacks.add(";".join(frames))
    return sorted(stacks, key=lambda stack: (len(stack) % 30, stack))


def timed(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started


def serve_many_stacks(daemon, state):
    stacks = distinct_stacks(STACKS)
    return data.serve(daemon, state, [
        {"start": data.START + 10 * i, "cpu": [data.cpu({"comm": "a"}, it, 1) for it in stacks[i::30]]}
        for i in range(30)])


def bench_page_with_many_stacks(daemon, report, tmp_path):
    d, page = serve_many_stacks(daemon, tmp_path / "state"), tmp_path / "page.html"
    report("writing a page of 100,000 stacks",
           timed(lambda: d.ctl("dump", *data.WHOLE_WINDOW, "-o", page)), "s")
    report("size of that page", page.stat().st_size / 1e6, "MB")
    d.ctl("dump", *data.WHOLE_WINDOW, "--pid", "1", "-o", tmp_path / "empty.html")
    with chromium() as driver:
        # The browser's own start is not the page's.
        driver.get((tmp_path / "empty.html").as_uri())
        driver.execute_async_script(PAINTED)
        driver.get(page.as_uri())
        report("opening that page", driver.execute_async_script(PAINTED) / 1000, "s", at_most=2)
        assert driver.execute_script("return DATA.signals[0].slices.flatMap((it) => numbersOf(it.paths)).length") == 2 * STACKS
        assert driver.find_element("id", "total").text.startswith("CPU time: 16m 40s")
        for view in ("Inverted", "Table"):
            button = driver.find_element("xpath", f'//button[text()="{view}"]')
            started = driver.execute_script(
                "const now = performance.now(); arguments[0].click(); return now", button)
            report(f"its view '{view}'", (driver.execute_async_script(PAINTED) - started) / 1000, "s")


def bench_from_a_build_to_its_flat_profile(daemon, report, tmp_path):
    """Both watch the same build at 99 Hz. perf's time leaves out the closing of its recording."""
    d, perf, recording = daemon(), require("perf"), tmp_path / "perf.data"
    build = f"""while ((SECONDS < {BUILD_SECONDS})); do
            ls {TOP}/lib/*.c | xargs -P "$(nproc)" -n 1 {require("gcc")} -O2 -D_GNU_SOURCE -I{TOP} -c
        done; echo built"""
    with d.spawn([perf, "--buildid-dir", tmp_path / "ids", "record", "-q", "-F", "99", "--call-graph",
                  "dwarf", "-o", recording, "--", "bash", "-ec", build],
                 stdout=subprocess.PIPE, cwd=tmp_path) as recorder:
        assert recorder.stdout.readline() == "built\n"
        ours = timed(lambda: d.ctl("top"))
    assert any(row["dso"] == "cc1" for row in d.json("top")["rows"])
    flat = [perf, "--buildid-dir", tmp_path / "ids", "report", "-i", recording, "--stdio", "--sort",
            "dso,symbol", "--no-children", "--no-inline"]
    report("end of a one-minute build to its flat profile", ours, "s",
           peer=("perf report", timed(lambda: run(flat))), ratio_at_most=0.1)
    report("the same, with perf's stacks turned off", ours, "s",
           peer=("perf report -g none", timed(lambda: run([*flat, "-g", "none"]))))
