"""What it takes to name a large program that has not been seen before."""

import time
from pathlib import Path

from harness import require, run, wait_until
from live.names import compile_program
from live.test_inlined import CPP

MIB = 1 << 20
SOURCE = "".join(f"int f{i}(int x) {{ return x * {i} + x / {i + 1}; }}\n" for i in range(1500))


def bench_naming_cc1(daemon, report, tmp_path):
    (tmp_path / "load.c").write_text(SOURCE)
    compile_it = [require("gcc"), "-O2", "-S", "-o", "/dev/null", tmp_path / "load.c"]
    run([require("perf"), "record", "-F", "99", "-o", tmp_path / "perf.data", "--no-buildid-cache", *compile_it])
    started = time.monotonic()
    run(["perf", "report", "--stdio", "-i", tmp_path / "perf.data"])
    perf_ms = 1000 * (time.monotonic() - started)

    d = daemon(config="budget = 0\n")
    d.run(compile_it)
    started = time.monotonic()
    rows = d.json("top", "--dso", "cc1")["rows"]
    report("symbols: first named profile of cc1", 1000 * (time.monotonic() - started), "ms",
           peer=("perf report", perf_ms))
    assert any(not row["symbol"].startswith("[") for row in rows)

    status = wait_until(lambda: (s := d.json("status"))["symbols"]["helpers"] == 0 and s)
    report("symbols: helpers at rest", status["helper_rss_bytes"] / MIB, "MB", at_most=8)
    report("symbols: kernel symbols in memory", status["symbols"]["kernel_bytes"] / MIB, "MB",
           peer=("/proc/kallsyms", len(Path("/proc/kallsyms").read_bytes()) / MIB), at_most=4)


def bench_inlined_frames(daemon, report, tmp_path):
    """Of optimized C++, whose stacks are mostly inlined frames."""
    program = compile_program(tmp_path / "sorter", CPP.replace("CLOCKS_PER_SEC / 3", "3 * CLOCKS_PER_SEC"),
                              "-O2", "-g", compiler=require("g++"), suffix=".cc")
    run([require("perf"), "record", "-F", "999", "-g", "-o", tmp_path / "perf.data", "--no-buildid-cache", program])
    d = daemon("--frequency", "999", config="budget = 0\n")
    d.run([program])
    d.ctl("top")

    def milliseconds(action):
        started = time.monotonic()
        action()
        return 1000 * (time.monotonic() - started)

    def ask():
        assert any(row["inlined"] for row in d.json("top", "--children")["rows"])

    perf_ms = milliseconds(lambda: run(["perf", "report", "--stdio", "--inline", "-i", tmp_path / "perf.data"]))
    for when in ("first", "second"):
        report(f"symbols: {when} top --children with inlined frames", milliseconds(ask), "ms",
               peer=("perf report --inline", perf_ms))
