"""Ruby's frames, against tests/workloads/runtimes/shapes.rb."""
import os
import re
import shutil

import pytest
from harness import require, run, wait_until
from harness.conda import conda
from live.languages import (CONFIG, PROGRAMS, UNNAMED, holding, marked_line, running, share, show, stacks,
                            steady_stacks, versions, whole)

SHAPES = PROGRAMS / "shapes.rb"
MAIN = ("<main>", "Object#main")


def has_probes(path):
    library = re.search(r"=> (\S*/libruby\S*)", run(["ldd", path]).stdout)[1]
    return "gc__mark__begin" in run([require("readelf"), "--notes", library]).stdout


class Ruby:
    """A version is "debian" or a number, and may go on with "-yjit" and "-stripped"."""

    def __init__(self, version, folder=None):
        number, *traits = version.split("-")
        path = os.path.realpath(require("/usr/bin/ruby")) if number == "debian" else conda(f"ruby-{number}", f"ruby={number}") / "ruby"
        self.argv = [path, "--disable-gems", *(["--yjit"] if "yjit" in traits else [])]
        if "yjit" in traits and "+YJIT" not in run([*self.argv, "-v"]).stdout:
            pytest.skip("this Ruby was built without YJIT")
        self.samples = 400 if "yjit" in traits else 200  # The first few in a process's JIT code are cut.
        # Debian's is stripped too, and has probes in Debian 12 but not in 13.
        self.shows_collector = "stripped" not in traits and (number != "debian" or has_probes(path))
        if "stripped" in traits:
            # Ruby looks for its standard library beside libruby.
            (folder / "lib").mkdir()
            (folder / "lib/ruby").symlink_to(path.parent.parent / "lib/ruby")
            library = shutil.copy(path.parent.parent / "lib/libruby.so", folder / "lib")
            run([require("strip"), library])
            self.argv = ["env", f"LD_PRELOAD={library}", *self.argv]

    def runs(self, *arguments):
        return [*self.argv, SHAPES, *arguments]


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


@pytest.fixture(scope="module", params=versions("debian", "debian-yjit", "3.2", "3.3", "3.3-yjit-stripped", "3.4",
                                                "3.4-yjit", "3.4-stripped"))
def ruby(request, tmp_path_factory):
    return Ruby(request.param, tmp_path_factory.mktemp("ruby"))


def test_a_planted_split_between_two_methods_is_found(d, ruby):
    found = steady_stacks(d, ruby.runs("split"), "Object#spin", samples=500)
    total = holding(whole(found), *MAIN, "Object#split", "Cart#total", "Array#each", "block in Cart#total", "Object#spin")
    tax = holding(whole(found), *MAIN, "Object#split", "Cart#tax", "Object#spin")
    assert share(total + tax, found) > 0.95, show(found - total - tax)
    assert 0.65 < share(total, total + tax) < 0.85


@pytest.mark.parametrize("shape, frames, least", [
    ("names", ["Cart.create", "Shop::Discount#discount", "Object#spin"], 0.97),
    ("nested", ["Cart#größe", "block in Cart#größe", "block (2 levels) in Cart#größe", "Object#spin"], 0.95),
    ("defined", ["block in <class:Cart>", "Object#spin"], 0.95),
    ("anonymous", ["hidden", "Object#spin"], 0.95),
    ("rescuing", ["rescue in Object#rescuing", "Object#spin"], 0.9),
    ("deep", ["Object#recurse", "Array#each", "block in Object#recurse"] * 40 + ["Object#spin"], 0.9),
    ("extension", ["Zlib.deflate", "deflate"], 0.8),
    ("regex", ["Regexp#match?", "[regex engine]"], 0.95),
    ("collector", ["GC.start", "[garbage collector]"], 0.9),
])
def test_each_shape_has_its_frames_in_order(d, ruby, shape, frames, least):
    if shape == "collector" and not ruby.shows_collector:
        pytest.skip("this build has neither symbols nor SystemTap probes to find the collector by")
    found = steady_stacks(d, ruby.runs(shape), frames[0], samples=ruby.samples)
    right = holding(whole(found), *MAIN, f"Object#{shape}", *frames)
    assert share(right, found) > least, show(found - right)
    assert share(whole(found), found) > 0.97


def test_yjit_s_code_is_unwound(d):
    found = steady_stacks(d, Ruby("debian-yjit").runs("names"), "Object#spin", flags=["--native"])
    right = holding(whole(found), "ruby_run_node", *MAIN, "Cart.create", "Object#spin", "rb_vm_exec")
    assert share(right, found) > 0.95, show(found - right)
    assert sum(weight for stack, weight in right.items() if stack[-1].startswith("[jit")) > right.total() / 2


def test_yjit_s_compiler_is_under_the_code_that_it_has_made_writable(d):
    found = steady_stacks(d, Ruby("debian-yjit").runs("compiling"), "fresh", samples=300)
    protecting = holding(found, "mprotect")
    right = holding(protecting, "ruby_run_node", *MAIN, "Object#compiling")
    assert share(right, protecting) > 0.8, show(protecting - right)


def test_a_block_that_the_c_library_calls_is_under_the_c_function(d, ruby):
    found = steady_stacks(d, ruby.runs("callback"), "block in Object#callback", samples=300)
    in_block = holding(found, "block in Object#callback")
    right = holding(in_block, "Object#callback", "Array#sort", "qsort_r", "block in Object#callback")
    assert share(right, in_block) > 0.9, show(in_block - right)
    assert share(holding(whole(found), *MAIN, "Object#callback", "Array#sort"), found) > 0.95


def test_frames_have_their_file_and_line(d, ruby):
    with running(d, ruby.runs("lines")) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "Object#long", "Object#spin").total() > 100, timeout=30)
        rows = d.json("top", "--pid", process.pid, "--sort", "srcline", "--children", "--limit", "1000")["rows"]
    heaviest = [row["srcline"].rpartition("/")[2] for row in rows if row["function"] == "Object#long"][:3]
    assert sorted(heaviest) == ["long.rb:103", "long.rb:2", "long.rb:304"]
    assert next(row["srcline"] for row in rows if row["function"] == "Object#lines").endswith(
        f"shapes.rb:{marked_line(SHAPES, 'long call')}")


def test_a_fiber_has_its_own_frames(d, ruby):
    found = steady_stacks(d, ruby.runs("fiber"), "Object#spin", samples=ruby.samples)
    right = holding(whole(found), "block in Object#fiber", "Object#in_fiber", "Object#spin")
    assert share(right, found) > 0.9, show(found - right)
    assert not holding(right, "Object#main")


def test_a_stack_that_is_too_deep_is_marked(d, ruby):
    found = holding(steady_stacks(d, ruby.runs("bottomless", "60"), "Object#main", samples=100), "Object#spin")
    assert found and {stack[0] for stack in found} == {"[truncated]"}


def test_a_running_thread_and_those_that_wait_have_their_own_frames(d, ruby):
    with running(d, ruby.runs("threads")) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "Object#worker", "Object#spin").total() > 50, timeout=30)
        assert not holding(stacks(d, process.pid), "Object#main", "Object#worker")

        def waits():
            found = whole(stacks(d, process.pid, "--signal", "waits", "--all"))
            return (holding(found, *MAIN, "Object#threads", "Kernel#sleep") and
                    holding(found, "Object#sleeper", "Thread::Queue#pop") and
                    holding(found, "Thread::Queue#pop") - holding(found, "Object#sleeper"))
        wait_until(waits, timeout=30)


def test_a_forked_worker_has_frames(d, ruby):
    with running(d, ["setsid", *ruby.runs("forked")]) as process:
        child = wait_until(lambda: open(f"/proc/{process.pid}/task/{process.pid}/children").read().strip())
        try:
            wait_until(lambda: holding(whole(stacks(d, child)), "Object#forked", "Object#worker", "Object#spin").total() > 20,
                       timeout=30)
        finally:
            d.cgroup.kill()


def test_a_method_that_takes_the_address_of_a_freed_one_never_gets_its_name(d, ruby):
    found = steady_stacks(d, ruby.runs("replaced"), "under_odd", samples=400)
    assert holding(found, "Object#even", "under_even") and holding(found, "Object#odd", "under_odd")
    assert not holding(found, "Object#even", "under_odd") + holding(found, "Object#odd", "under_even")


@pytest.mark.timing
def test_a_process_that_lives_300_ms_has_names(d, ruby):
    steady_stacks(d, ruby.runs("split"), "Object#spin", samples=1)
    process = d.spawn(ruby.runs("names", "0.3"))
    process.wait(30)
    found = stacks(d, process.pid)
    assert holding(whole(found), "Cart.create", "Object#spin").total() > 30
    assert share(holding(found, UNNAMED), found) < 0.25


def test_a_process_that_started_before_profd_has_frames(daemon, cgroup):
    process = cgroup.spawn(Ruby("debian").runs("split"))
    wait_until(lambda: cgroup.cpu_ns() > 2e8)
    d = daemon(config=CONFIG)
    wait_until(lambda: holding(whole(stacks(d, process.pid)), "Cart#total", "Object#spin"), timeout=30)
    assert [(entry["name"], entry["unsupported"]) for entry in d.json("status")["symbols"]["runtimes"]] == [("Ruby", None)]


@pytest.mark.wide
def test_a_newer_ruby_is_refused_and_keeps_its_native_stacks(d):
    with running(d, Ruby("4.0").runs("split")) as process:
        wait_until(lambda: any(entry["version"].startswith("4.0") and entry["unsupported"]
                               for entry in d.json("status")["symbols"]["runtimes"]), timeout=30)
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "ruby_run_node", "vm_exec_core"), timeout=30)
        assert not holding(stacks(d, process.pid), "Object#spin")
