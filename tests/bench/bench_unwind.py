"""How many stacks of real programs are whole, and at what cost, beside perf's two ways."""
import re
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import require, run, workload
from live.stacks import (DESCRIBED_FILES, collector, compare_derived, complete_share, finished_later, folded, matching,
                         x264_command)

CPU_ALONE = "budget = 0\n" + "".join(f"[{name}]\nenabled = no\n" for name in ("waits", "locks", "latency"))
ROUNDS = 3
# perf does not say whether a stack is whole. These frames are at the root of one, or next to it.
ROOTS = re.compile(r"\b(_start|__libc_start_main\S*|_dl_start\w*|start_thread|_*clone3?|fiber_main|"
                   r"runtime\.(goexit|mstart|mcall|morestack)\S*)$", re.M)


def lacks_its_goroutine(stack):
    """The scheduler may begin at runtime.morestack, but the growth of a stack has a caller."""
    return "runtime.copystack" in stack and "runtime.goexit" not in stack


def gcc_loop(directory, seconds=2):
    return ["bash", "-c", f"while ((SECONDS < {seconds})); do "
            f"gcc -O2 -D_GNU_SOURCE -c tests/workloads/stack_shapes.c -o {directory}/out.o; done"]


def compiled(directory, compiler, *arguments):
    run([require(compiler), *arguments, "-o", directory / "program"], timeout=300)
    return [directory / "program"]


PROGRAMS = {
    "gcc": gcc_loop,
    "python3": lambda _: ["/usr/bin/python3", "-c", "import json, re, time\nend = time.time() + 2\n"
                          "while time.time() < end: re.findall(r'\\d+', json.dumps(sorted(map(str, range(9999)))))"],
    "sqlite3": lambda _: [require("sqlite3"), ":memory:",
                          "CREATE TABLE t AS SELECT value, hex(randomblob(8)) AS h FROM generate_series(1, 1500000);"
                          "CREATE INDEX i ON t(h); SELECT count(DISTINCT substr(h, 1, 5)) FROM t"],
    "openssl": lambda _: [require("openssl"), "speed", "-seconds", "1", "-bytes", "16384", "sha256", "aes-128-cbc", "rsa2048"],
    "C++": lambda directory: compiled(directory, "g++", "-O2", "tests/workloads/stack_sort.cpp"),
    "Rust": lambda directory: compiled(directory, "rustc", "-O", "tests/workloads/stack_sort.rs"),
    "Go": lambda directory: [go_with_symbols(directory), "2s"],
    "Go, growing stacks": lambda directory: [go_with_symbols(directory), "2s", "grow"],
    "musl": lambda _: [workload("stack_native_musl"), "sort", "2"],
    "musl, static": lambda _: [workload("stack_native_musl_static"), "formats", "2"],
    "GMP": lambda _: [workload("stack_gmp"), "2"],
    "x264": lambda directory: x264_command(directory, frames=100),
    "fibers": lambda _: [workload("stack_native"), "fiber", "2"],
}


def go_with_symbols(directory):
    """perf needs them to show the root."""
    run([require("go"), "build", "-o", directory / "program", "tests/workloads/stack_go.go"],
        env={"GOCACHE": str(Path(workload("stack_go")).parents[2] / "go-cache")}, timeout=300)
    return directory / "program"


def perf_complete(argv, directory, *options):
    """The percentage of perf's stacks that reach a root, and the bytes that it wrote for each."""
    data = directory / "perf.data"
    run([require("perf"), "record", "-N", "-e", "cpu-clock", "-F", "199", *options, "-o", data, "--", *argv])
    script = run(["perf", "script", "-i", data, "--no-inline", "-F", "ip,sym"], timeout=600).stdout
    stacks = [stack for stack in script.split("\n\n") if stack.strip()]
    whole = sum(bool(ROOTS.search(stack)) or not re.search(r"^\s*(?!ffff)\w", stack, re.M) for stack in stacks
                if not lacks_its_goroutine(stack))
    return 100 * whole / len(stacks), data.stat().st_size / len(stacks)


@pytest.mark.parametrize("name", PROGRAMS)
def bench_complete_stacks(daemon, report, tmp_path, name):
    argv = PROGRAMS[name](tmp_path)
    d = daemon(config=CPU_ALONE)
    d.run(argv)
    d.json("top")  # Closes the interval, so that the totals are up to date.
    before = collector(d.json("status"), "cpu")
    measured = d.cgroup.child("measured")
    for _ in range(ROUNDS):
        measured.run(argv)
    stacks = sum(folded(d, "--cgroup", measured.name).values(), start=Counter())
    after = collector(d.json("status"), "cpu")
    d.stop()

    stacks = Counter({"[truncated];" * lacks_its_goroutine(stack) + stack: count for stack, count in stacks.items()})
    ours = 100 * complete_share(stacks)
    pointers, _ = perf_complete(argv, tmp_path, "-g")
    dwarf, size = perf_complete(argv, tmp_path, "--call-graph", "dwarf")
    report(f"complete stacks: {name}", ours, "%", peer=("perf -g", pointers), at_least=97)
    report(f"complete stacks: {name}", ours, "%", peer=(f"perf dwarf, {size / 1024:.0f} KB a sample", dwarf))
    cost = (after["taken_cost_ns"] - before["taken_cost_ns"]) / (after["taken"] - before["taken"])
    report(f"the cost of a sample: {name}", cost / 1000, "us", at_most=30)


def bench_first_table(daemon, report, tmp_path):
    """cc1 runs alone and without pause, so its samples that lack a table measure the wait."""
    d = daemon("--frequency", "499", config=CPU_ALONE)
    source = tmp_path / "long.c"
    source.write_text("".join(f"int f{i}(int n) {{ int s = 0; while (n--) s += n * {i} % 7; return s; }}\n" for i in range(2000)))
    for label in ("built", "cached"):
        process = d.spawn([run(["gcc", "-print-prog-name=cc1"]).stdout.strip(), "-quiet", "-O2", source, "-o", "/dev/null"])
        process.wait()
        waiting = matching(folded(d, "--pid", process.pid)["cc1"], r"^\[truncated\]").total()
        waiting += finished_later(d)
        report(f"the table for cc1, {label}, after its first sample", waiting / 499, "s", at_most=1)
        d.restart()


def bench_memory_on_the_gcc_loop(daemon, report, tmp_path):
    d = daemon()
    loops = [d.spawn(gcc_loop(tmp_path, 25)) for _ in range(2)]
    peak = 0
    while any(loop.poll() is None for loop in loops):
        status = d.json("status")
        peak = max(peak, status["rss_bytes"] + status["map_bytes"])
        time.sleep(0.5)
    report("daemon, helper and maps on the gcc loop, at most", peak / 2**20, "MB", at_most=64)


@pytest.mark.parametrize("name", DESCRIBED_FILES)
def bench_derived_rows(report, name):
    """With the file's own rows hidden."""
    count, _ = compare_derived(name)
    report(f"instructions with a derived row: {name}", 100 - 100 * count["missing"] / sum(count.values()), "%", at_least=99)
    report(f"wrong derived rows: {name}", 1e6 * count["wrong"] / (count["right"] + count["wrong"]), "in a million", at_most=100)
