"""CPython's frames, against tests/workloads/runtimes/shapes.py."""
import contextlib
import os
import subprocess
from glob import glob
from pathlib import Path

import pytest
from harness import require, run, wait_until
from harness.conda import conda
from live.languages import (CONFIG, PROGRAMS, UNNAMED, holding, marked_line, running, share, show, source_lines,
                            stacks, steady_stacks, versions, whole)

SHAPES = PROGRAMS / "shapes.py"


class Python:
    def __init__(self, version):
        package = f"python-freethreading={version[:-1]}" if version.endswith("t") else f"python={version}"
        self.path = "/usr/bin/python3" if version == "debian" else conda(f"python-{version}", package) / "python3"
        self.qualifies = version not in ("3.8", "3.9", "3.10")

    def runs(self, *arguments):
        return [self.path, SHAPES, *arguments]

    def method(self, name):
        return name if self.qualifies else name.rpartition(".")[2]


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


@pytest.fixture(scope="module", params=versions("debian", "3.8", "3.9", "3.10", "3.12", "3.13", "3.13t", "3.14",
                                                "3.14t", "3.15"))
def python(request):
    return Python(request.param)


@pytest.fixture(scope="module")
def embedder(python, tmp_path_factory):
    """embed_python.c, linked with that version's shared library."""
    settings = run([python.path, "-c", "import sysconfig\n"
                    "print(*sysconfig.get_config_vars('INCLUDEPY', 'LIBDIR', 'LDVERSION'))"])
    headers, libraries, version = settings.stdout.split()
    library = Path(libraries, f"libpython{version}.so")
    if version == "3.15" and not library.exists():
        pytest.skip("conda-forge's 3.15 has no shared library")
    program = tmp_path_factory.mktemp("embedder") / "embedder"
    run([require("gcc"), "-O2", f"-I{headers}", PROGRAMS / "embed_python.c", library, f"-Wl,-rpath,{libraries}",
         "-o", program])
    return program


def test_a_planted_split_between_two_methods_is_found(d, python):
    found = steady_stacks(d, python.runs("split"), "spin", samples=500)
    total, tax = (holding(whole(found), "<module>", "main", "split", python.method(name), "spin")
                  for name in ("Cart.total", "Cart.tax"))
    assert share(total + tax, found) > 0.97, show(found - total - tax)
    assert 0.65 < share(total, total + tax) < 0.85


@pytest.mark.parametrize("shape, frames, least", [
    ("names", ["größe", "spin"], 0.97),
    ("generator", ["numbers", "spin"], 0.95),
    ("coroutine", ["serve", "handler", "spin"], 0.8),
    ("deep", ["recurse"] * 61 + ["spin"], 0.95),
    ("extension", ["deflate"], 0.8),
    ("regex", ["[regex engine]"], 0.95),
    ("collector", ["[garbage collector]"], 0.9),
])
def test_each_shape_has_its_frames_in_order(d, python, shape, frames, least):
    found = steady_stacks(d, python.runs(shape), shape, frames[-1])
    right = holding(whole(found), "<module>", "main", shape, *frames)
    assert share(right, found) > least, show(found - right)
    assert share(whole(found), found) > 0.97


def test_samples_are_on_the_lines_that_run(d, python):
    with running(d, python.runs("split")) as process:
        wait_until(lambda: holding(stacks(d, process.pid), "spin").total() > 200, timeout=30)
    lines = source_lines(d, process.pid, "spin")
    loop, body = (lines[f"shapes.py:{marked_line(SHAPES, mark)}"] for mark in ("loop", "body"))
    assert body > loop > 0 and loop + body > 0.97 * lines.total(), lines


def test_a_shared_library_in_another_program_has_frames(d, embedder):
    found = steady_stacks(d, [embedder, "run", SHAPES, "generator"], "spin")
    right = holding(whole(found), "_start", "<module>", "main", "generator", "numbers", "spin")
    assert share(right, found) > 0.95, show(found - right)


def test_an_embedding_programs_functions_are_between_pythons(d, embedder):
    found = steady_stacks(d, [embedder, "host"], "on_item")
    right = holding(whole(found), "_start", "main", "serve", "on_request", "each_item", "on_item")
    assert share(right, found) > 0.95, show(found - right)


@pytest.mark.wide
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_perf_trampolines_leave_stacks_whole(d, version):
    found = steady_stacks(d, [Python(version).path, "-X", "perf", SHAPES, "split"], "spin")
    right = holding(whole(found), "_start", "<module>", "main", "split", "spin")
    assert share(right, found) > 0.97, show(found - right)


@pytest.mark.wide
def test_perf_trampolines_leave_the_stacks_of_blocked_threads_whole(d):
    with running(d, [Python("3.12").path, "-X", "perf", SHAPES, "threads"]) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid, "--signal", "waits", "--all")), "_start", "main", "threads"),
                   timeout=30)


def test_a_callback_from_c_is_under_the_c_function(d, python):
    found = holding(steady_stacks(d, python.runs("callback"), "compare"), "spin")
    for stack in found:
        between = stack[stack.index("callback") + 1:stack.index("compare")]
        assert any("qsort" in frame for frame in between), stack


def test_a_running_thread_and_those_that_wait_without_the_gil_have_their_own_frames(d, python):
    with running(d, python.runs("threads")) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "worker", "spin").total() > 50, timeout=30)
        assert not holding(stacks(d, process.pid), "main", "worker")

        def waits():
            found = whole(stacks(d, process.pid, "--signal", "waits", "--all"))
            return holding(found, "main", "threads") and holding(found, python.method("Thread.run"), "sleeper")
        wait_until(waits, timeout=30)


def test_a_forked_worker_has_frames(d, python):
    with running(d, ["setsid", *python.runs("forked")]) as process:
        child = wait_until(lambda: open(f"/proc/{process.pid}/task/{process.pid}/children").read().strip())
        try:
            wait_until(lambda: holding(whole(stacks(d, child)), "forked", "worker", "spin").total() > 20, timeout=30)
        finally:
            d.cgroup.kill()


def test_many_forked_workers_are_named_by_a_few_readers(d, python):
    def readers(pids):
        opened = run(["find", *glob("/proc/[0-9]*/fd"), "-lname", "/proc/*/mem", "-printf", "%l\n"], check=False).stdout
        return sum(link.split("/")[2] in pids for link in opened.split())

    steady_stacks(d, python.runs("split"), "spin", samples=1)
    with running(d, python.runs("workers"), stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            workers = open(f"/proc/{process.pid}/task/{process.pid}/children").read().split()
            counts = [readers(workers)]  # An idle reader ends after 10 s, so once at the end could be too late.
            for number, worker in enumerate(workers):
                assert holding(whole(stacks(d, worker)), "workers", f"task_{number}", "spin")
                counts.append(readers(workers))
            assert len(workers) == 12 and 1 <= max(counts) <= 4
        finally:
            d.cgroup.kill()


def test_a_function_that_takes_the_address_of_a_freed_one_never_gets_its_name(d, python):
    found = steady_stacks(d, python.runs("replaced"), "under_odd", samples=400)
    assert holding(found, "even", "under_even") and holding(found, "odd", "under_odd")
    assert not holding(found, "even", "under_odd") + holding(found, "odd", "under_even")


@pytest.mark.timing
def test_a_process_that_lives_300_ms_has_names(d, python):
    steady_stacks(d, python.runs("split"), "spin", samples=1)
    process = d.spawn(python.runs("names", "0.3"))
    process.wait(30)
    found = stacks(d, process.pid)
    assert holding(whole(found), "names", "größe", "spin").total() > 30
    assert share(holding(found, UNNAMED), found) < 0.25


def test_a_process_that_started_before_profd_has_frames(daemon, cgroup):
    process = cgroup.spawn(Python("debian").runs("split"))
    wait_until(lambda: cgroup.cpu_ns() > 2e8)
    d = daemon(config=CONFIG)
    wait_until(lambda: holding(whole(stacks(d, process.pid)), "split", "Cart.total", "spin"), timeout=30)
    assert [(entry["name"], entry["unsupported"]) for entry in d.json("status")["symbols"]["runtimes"]] == [("CPython", None)]


def test_an_address_in_a_functions_name_or_file_is_not_shown(d):
    with running(d, Python("debian").runs("addressed")) as process:
        wait_until(lambda: holding(stacks(d, process.pid), "made_at_0x...a08"), timeout=30)
        text = d.ctl("top", "--pid", process.pid, "--sort", "dso", "--children").stdout
    assert "<template 0x...a08>" in text and "7f3c58" not in text


@pytest.mark.timing
def test_a_process_that_makes_its_names_dear_loses_them_and_others_keep_theirs(daemon):
    d = daemon(config=CONFIG)

    def readers():
        found = []
        for folder in Path("/proc").glob("[0-9]*/fd"):
            with contextlib.suppress(OSError):
                found += [fd for fd in folder.iterdir() if os.readlink(fd) == f"/proc/{process.pid}/mem"]
        return found

    with running(d, Python("debian").runs("costly")) as process:
        wait_until(readers, timeout=30, interval=0.3)
        # Left to itself, a reader would live for a minute.
        wait_until(lambda: not readers(), timeout=45, interval=0.5)
        assert steady_stacks(d, Python("debian").runs("split"), "spin")
        assert not readers()
