"""How many of a JVM's stacks are whole, whether they agree with Flight Recorder's, and what ten JVMs take."""
import contextlib
import json
import math
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import run, wait_until
from live.java import Jdk, build_shapes
from live.languages import CONFIG, holding, now, running, share, show, stacks, steady_stacks, whole

SECONDS = min(int(os.environ.get("BENCH_SECONDS", 60)), 60)
MB = 1 << 20


@pytest.fixture(scope="module")
def jdk(tmp_path_factory):
    return Jdk("debian", build_shapes(tmp_path_factory.mktemp("shapes")))


@pytest.mark.parametrize("shape", ["split", "calls", "callback"])
def bench_planted(daemon, report, jdk, shape):
    found = steady_stacks(daemon(config=CONFIG), jdk.runs(shape), f"com.shop.Shapes.{shape}", samples=1000,
                          flags=("--thread", "java"))
    right = holding(whole(found), "JavaMain", "com.shop.Shapes.main", f"com.shop.Shapes.{shape}")
    report(f"whole stacks: Java, planted, {shape}", 100 * share(right, found), "%", at_least=97)


def recorded_methods(jdk, recording):
    """The innermost method of each of Flight Recorder's samples."""
    text = run([jdk.bin / "jfr", "print", "--json", "--stack-depth", "1", "--events", "jdk.ExecutionSample", recording],
               timeout=120).stdout
    methods = (event["values"]["stackTrace"]["frames"][0]["method"] for event in json.loads(text)["recording"]["events"])
    return Counter(f"{method['type']['name'].replace('/', '.')}.{method['name']}" for method in methods)


def innermost_methods(found):
    """Flight Recorder drops the samples that are in native code or in a stub."""
    methods = Counter()
    for stack, weight in found.items():
        if "Compile.main" in stack and stack[-1].startswith(("com.sun.", "java.", "javax.", "jdk.", "sun.")):
            methods[stack[-1]] += weight
    return methods


def bench_javac(daemon, report, jdk, tmp_path):
    """From the JVM's first moments, so with all tiers, compiler threads and deoptimization."""
    d = daemon(config=CONFIG)
    steady_stacks(d, jdk.runs("split"), "com.shop.Shapes.spin", samples=1)
    recording = tmp_path / "javac.jfr"
    option = f"-XX:StartFlightRecording=filename={recording},settings=none,+jdk.ExecutionSample#enabled=true," \
             "+jdk.ExecutionSample#period=2ms"
    with running(d, jdk.runs_javac(tmp_path, option), stdin=subprocess.PIPE) as process:
        time.sleep(SECONDS)
        process.communicate(timeout=60)
    found = stacks(d, process.pid, "--native")
    print(show(found - whole(found)))
    report("whole stacks: javac, all threads", 100 * share(whole(found), found), "%", at_least=97)
    own = stacks(d, process.pid, "--native", "--thread", "java")
    report("whole stacks: javac, its main thread", 100 * share(whole(own), own), "%", at_least=97)

    ours, theirs = innermost_methods(own), recorded_methods(jdk, recording)
    errors = []
    for name, _ in theirs.most_common(10):
        a, b = ours[name] / ours.total(), theirs[name] / theirs.total()
        pooled = (ours[name] + theirs[name]) / (ours.total() + theirs.total())
        errors.append(abs(a - b) / math.sqrt(pooled * (1 - pooled) * (1 / ours.total() + 1 / theirs.total())))
        print(f"{a:6.2%} of {ours.total()}, {b:6.2%} of {theirs.total()}: {name}")
    report("javac's ten heaviest methods: largest gap to Flight Recorder", max(errors), "standard errors", at_most=3)


def resident_bytes(pid, kind):
    return int(re.search(rf"^{kind}:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1]) * 1024


def helpers_own_bytes(pid):
    """Helpers run the daemon's own program and libraries, so `status` counts those pages again for each."""
    total = 0
    with contextlib.suppress(OSError, TypeError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                total += resident_bytes(child, "Anonymous") + helpers_own_bytes(child)
    return total


def bench_ten_jvms(daemon, report, jdk, tmp_path):
    """With every default. Each JVM has its own addresses, so its frames are named apart."""
    d = daemon()
    jvms = [d.spawn(jdk.runs_javac(tmp_path / str(i), "-Xmx64m"), stdin=subprocess.PIPE) for i in range(10)]
    wait_until(lambda: all(holding(stacks(d, jvm.pid), "Compile.main") for jvm in jvms), timeout=120, interval=2)
    since, peak, shared_once = now(d), 0, 0
    for _ in range(SECONDS // 2):
        time.sleep(2)
        status = d.json("status")
        peak = max(peak, status["rss_bytes"] + status["map_bytes"])
        shared_once = max(shared_once, resident_bytes(d.pid, "Rss") + helpers_own_bytes(d.pid) + status["map_bytes"])
    report("memory with 10 JVMs that run javac", peak / MB, "MB", at_most=status["memory_limit_bytes"] / MB)
    report("the same, with only the helpers' anonymous pages", shared_once / MB, "MB")
    found = sum((stacks(d, jvm.pid, "--since", since) for jvm in jvms), Counter())
    report("whole stacks: 10 JVMs that run javac", 100 * share(whole(found), found), "%", at_least=97)
