"""A probe of a user function changes nothing that its program does, and follows its path."""

import contextlib
import os
import shutil
import subprocess

import pytest

from harness import TOP, require, run, wait_until, workload
from live.probing import MS, probes, release, start_blocked
from live.probing import d, shared  # noqa: F401

SOURCES = TOP / "tests/workloads/probed"


def build_shapes(path, compiler="gcc", *flags):
    run([require(compiler), "-O2", *flags, SOURCES / "shapes.c", "-o", path])
    return path


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return build_shapes(tmp_path_factory.mktemp("shapes") / "shapes")


class Watched:
    """Probes of one file, under names that no other test of the shared daemon has."""
    made = 0

    def __init__(self, d, path, *functions):
        Watched.made += 1
        self.d, self.prefix = d, f"p{Watched.made}_"
        d.ctl("probe", "add", *(f"{self.prefix}{name}=func:{path}:{name}" for name in functions))

    def latency(self, function, *flags):
        return self.d.json("latency", self.prefix + function, *flags)

    def counts(self, function):
        """Ended, unmatched and in flight."""
        found = self.latency(function)
        assert found["lost"] == 0
        return found["count"], found["unmatched"], found["in_flight"]

    def listed(self, function):
        return probes(self.d)[self.prefix + function]


def run_probed(d, program, mode, *functions):
    unprobed = run([program, mode]).stdout
    watched = Watched(d, program, *functions)
    assert d.run([program, mode]).stdout == unprobed
    return watched


def start_probed(d, program, *functions):
    """Returns once the program has printed what it prints unprobed, and waits for its input."""
    unprobed = run([program], input="").stdout
    watched = Watched(d, program, *functions)
    assert run([program], input="").stdout == unprobed  # Outside the daemon's cgroup.
    process = d.spawn([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == unprobed
    return watched, process


@pytest.mark.sanitize
@pytest.mark.parametrize("build", ["gcc", "clang -fno-pic -no-pie", "gcc -fcf-protection -fno-plt",
                                   "gcc -m32 -fno-pic -no-pie"])
def test_every_way_out_of_a_function_ends_its_call(d, tmp_path, build):
    program = build_shapes(tmp_path / "shapes", *build.split())
    functions = ["tail_call", "into_library", "through_pointer", "with_cold_part", "with_switch"]
    if "-m32" not in build:
        functions += ["conditional_tail_call", "loops_to_entry", "only_returns"]
    watched = run_probed(d, program, "tails", *functions)
    assert {f: watched.counts(f) for f in functions} == {f: (100, 0, 0) for f in functions}
    for function in ("tail_call", "with_switch"):  # Each call sleeps after its jump.
        assert watched.latency(function)["buckets"][0]["le_ns"] >= MS
    assert "timed up to that jump" in watched.listed("through_pointer")["reason"]


def test_a_function_and_its_tail_call_are_both_timed(d, shapes):
    watched = run_probed(d, shapes, "tails", "tail_call", "slow_target")
    assert (watched.counts("tail_call"), watched.counts("slow_target")) == ((100, 0, 0), (300, 0, 0))
    inside = watched.latency("slow_target", "--during", watched.prefix + "tail_call")
    assert inside["count"] == 100


def test_busy_functions_of_a_copy_of_libc_change_nothing(d, tmp_path):
    libc = shutil.copy(run([require("gcc"), "-print-file-name=libc.so.6"]).stdout.strip(), tmp_path)
    script = f"seq 300 | LD_LIBRARY_PATH={tmp_path} sort -rn | LD_LIBRARY_PATH={tmp_path} xargs printf '%x\\n'"
    unprobed, functions = run(script).stdout, ["malloc", "free", "fclose", "fwrite_unlocked"]
    watched = Watched(d, libc, *functions)
    assert d.run(script).stdout == unprobed
    for function in functions:
        count, unmatched, in_flight = watched.counts(function)
        assert count > 0 and (unmatched, in_flight) == (0, 0), function


def test_a_function_sees_its_own_return_address(d, shapes):
    assert run_probed(d, shapes, "address", "own_return_address").counts("own_return_address")[0] == 1


def test_coroutines_return_to_their_own_callers_and_are_timed(d, shapes):
    assert run_probed(d, shapes, "coroutines", "yields").counts("yields") == (200, 2, 0)


def test_calls_that_longjmp_leaves_are_unmatched(d, shapes):
    assert run_probed(d, shapes, "jumps", "may_jump").counts("may_jump") == (75, 25, 0)


def test_a_seccomp_filter_sees_no_new_system_call(d, shapes):
    watched = run_probed(d, shapes, "filtered", "with_cold_part")
    assert watched.counts("with_cold_part") == (100, 0, 0)


@pytest.mark.parametrize("compiler, source, undecided", [("g++", "throws.cc", 0), ("rustc", "panics.rs", 1)])
def test_an_exception_is_caught_and_leaves_no_call_in_flight(d, tmp_path, compiler, source, undecided):
    """A call that was left is known to be over once the program has reused its stack."""
    run([require(compiler), "-O", SOURCES / source, "-o", tmp_path / "program"])
    watched, process = start_probed(d, tmp_path / "program", "may_fail")
    assert watched.counts("may_fail")[::2] == (75, 0)
    wait_until(lambda: watched.counts("may_fail")[1] >= 25 - undecided)
    release(process)
    assert (process.returncode, watched.counts("may_fail")) == (0, (75, 25, 0))


@pytest.mark.parametrize("flags", [[], pytest.param(["-ldflags=-s", "-buildmode=pie"],
                                                    marks=pytest.mark.wide)])
def test_go_functions_are_timed_while_their_stacks_move(d, tmp_path, flags):
    run([require("go"), "build", *flags, "-o", tmp_path / "program", SOURCES / "goroutines.go"])
    watched, process = start_probed(d, tmp_path / "program",
                                    "main.serve", "main.grow", "main.mayFail", "main.hangs")
    assert (watched.counts("main.serve"), watched.counts("main.grow")) == ((100, 0, 0), (1000, 0, 0))
    served = watched.latency("main.serve", "--slowest")
    assert served["buckets"][0]["le_ns"] >= 5 * MS
    assert any(call["frames"][-2:] == ["main.job", "main.serve"] for call in served["slowest"])
    wait_until(lambda: watched.counts("main.mayFail") == (75, 25, 0))
    assert watched.counts("main.hangs") == (0, 0, 1)
    process.kill()
    process.wait()
    assert watched.counts("main.hangs") == (0, 1, 0)


@pytest.fixture(scope="module")
def fixed_shapes(tmp_path_factory):
    return build_shapes(tmp_path_factory.mktemp("shapes") / "shapes", "gcc", "-fno-pic", "-no-pie")


@pytest.mark.parametrize("function, reason", [
    ("jumps_into_instruction", "middle of an instruction"),
    ("holds_data", "data among its instructions"),
    ("holds_a_table", "data among its instructions"),
    ("reads_before_a_jump", "data among its instructions"),
    ("calls_over_data", "data among its instructions"),
    ("reads_a_fixed_address", "data among its instructions"),
    ("takes_a_fixed_address", "data among its instructions"),
    ("holds_anothers_data", "no known instruction"),
    ("saves_flags", "the kernel cannot probe"),
    ("holds_garbage", "no known instruction"),
    ("never_ends", "past its own end"),
    ("hinted_exit", "the kernel cannot probe"),
])
def test_what_is_not_certain_is_refused_with_the_reason(d, fixed_shapes, function, reason):
    refusal = d.ctl("probe", "add", f"func:{fixed_shapes}:{function}", check=False)
    assert refusal.returncode == 1 and reason in refusal.stderr
    assert not probes(d)


def by_rename(build, path):
    shutil.copy(build, f"{path}.new")
    os.rename(f"{path}.new", path)


def by_symlink(build, path):
    os.symlink(shutil.copy(build, f"{path}.{os.stat(build).st_ino}"), f"{path}.new")
    os.rename(f"{path}.new", path)


def by_unlinking(build, path):
    path.unlink(missing_ok=True)
    shutil.copy(build, path)


@pytest.fixture(scope="module")
def other_shapes(tmp_path_factory):
    return build_shapes(tmp_path_factory.mktemp("shapes") / "shapes", "clang", "-O0")


@pytest.mark.parametrize("deploy", [by_rename, by_symlink, by_unlinking, shutil.copy])
def test_a_probe_follows_its_path_to_a_new_build(d, tmp_path, shapes, other_shapes, deploy):
    path, expected = tmp_path / "program", run([shapes, "tails"]).stdout
    deploy(shapes, path)
    d.ctl("probe", "add", "func:./program:with_switch", "--name", deploy.__name__, cwd=tmp_path)
    Watched(d, path, "with_cold_part")

    def is_counted():
        before = d.json("latency", deploy.__name__)["count"]
        # Run at once, the new build must not meet the old one's probes.
        assert d.run([path, "tails"]).stdout == expected
        return d.json("latency", deploy.__name__)["count"] == before + 100

    assert is_counted()
    for build in (other_shapes, shapes):
        deploy(build, path)
        wait_until(is_counted)


@pytest.mark.timing
def test_a_writer_that_does_not_wait_gets_in_when_it_tries_again(d, tmp_path, shapes):
    path = shutil.copy(shapes, tmp_path / "program")
    watched = Watched(d, path, "with_switch", "with_cold_part")

    def opens():
        with contextlib.suppress(BlockingIOError):
            os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
            return True

    assert not opens()
    assert not opens()
    wait_until(lambda: all("for writing" in watched.listed(function)["reason"]
                           for function in ("with_switch", "with_cold_part")))
    assert opens()
    wait_until(lambda: watched.listed("with_switch")["state"] == "watched", timeout=30)
    d.run([path, "tails"])
    assert watched.counts("with_switch") == (100, 0, 0)


def test_a_file_that_could_be_overwritten_under_its_probes_is_refused(daemon, tmp_path, shapes):
    path = shutil.copy(shapes, tmp_path / "program")
    os.chown(path, 65534, 65534)
    d = daemon(wrapper=["setpriv", "--bounding-set", "-lease"])
    result = d.ctl("probe", "add", f"func:{path}:with_switch", check=False)
    assert result.returncode != 0 and "cannot hold a lease" in result.stderr


def holds(d, text):
    return text in run(["ls", "-l", f"/proc/{d.pid}/fd"], check=False).stdout


def test_an_old_build_is_timed_until_its_last_process_ends(d, tmp_path, shapes):
    path = tmp_path / "program"
    by_rename(workload("calls"), path)
    watched = Watched(d, path, "blocked", "tick")
    process = start_blocked(d, program=path)
    by_rename(shapes, path)
    wait_until(lambda: "has no function 'blocked'" in watched.listed("blocked")["reason"])
    assert watched.counts("blocked") == (0, 0, 1) and holds(d, f"{path} (deleted)")
    release(process)
    assert watched.counts("blocked") == (1, 0, 0)
    wait_until(lambda: watched.listed("blocked")["state"] == "waiting" and not holds(d, str(path)))
    by_rename(workload("calls"), path)
    wait_until(lambda: watched.listed("blocked")["state"] == "watched")
