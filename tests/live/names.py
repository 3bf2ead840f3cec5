"""Programs with known functions, and the names that profd gave to their samples."""

import collections
import contextlib
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import run, wait_until, workload

# A high rate gives enough samples from short runs. The governor would lower it.
FLAGS = ("--frequency", "999")
CONFIG = "[latency]\ndefaults = no\n[locks]\nenabled = no\n[profd]\nbudget = 0\n"

# FUNCTION uses as many seconds of CPU as the first argument says, nearly all in its own code.
SPINNER = r"""
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) static void FUNCTION(double seconds)
{
	clock_t end = clock() + seconds * CLOCKS_PER_SEC;

	while (clock() < end)
		for (volatile int i = 0; i < 100000; i++) ; /* The hot line. */
}

int main(int argc, char **argv)
{
	FUNCTION(atof(argv[1]));
	return 0;
}
"""


@contextlib.contextmanager
def public_directory():
    """One that everyone may read, like /usr/lib/debug."""
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        Path(path).chmod(0o755)
        yield Path(path)


@pytest.fixture(scope="module")
def debug_dir():
    with public_directory() as path:
        yield path


@contextlib.contextmanager
def faulty_mount(directory, file):
    """Gives a path that reads as `file`, and one where an order of names_faultyfs.c makes that misbehave."""
    if not Path("/dev/fuse").exists():
        pytest.skip("this kernel has no FUSE")
    mount, control = directory / "mount", directory / "control"
    mount.mkdir()
    with subprocess.Popen([workload("names_faultyfs"), file, control, mount]) as server:
        try:
            wait_until((mount / "program").exists)
            yield mount / "program", control
        finally:
            control.unlink(missing_ok=True)
            server.terminate()


def compile_program(path, source, *flags, compiler="gcc", suffix=".c"):
    path.parent.mkdir(parents=True, exist_ok=True)
    source_path = path.with_name(path.name + suffix)
    source_path.write_text(source)
    run([compiler, "-O1", "-o", path, source_path, *flags])
    return path


def spinner(path, function, *flags):
    return compile_program(path, SPINNER.replace("FUNCTION", function), *flags)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run(["readelf", "-n", path]).stdout)[1]


def split_debug(program, debug):
    """Move a program's symbols and DWARF to a file of their own."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    run(["objcopy", "--only-keep-debug", program, debug])
    run(["strip", program])
    return debug


def by_build_id(directory, program):
    identity = build_id(program)
    return directory / ".build-id" / identity[:2] / f"{identity[2:]}.debug"


def samples(d, *filters):
    """Samples by symbol."""
    counts = collections.Counter()
    for row in d.json("top", "--sort", "symbol", "--limit", "0", *filters)["rows"]:
        counts[row["symbol"]] += row["samples"]
    return counts


def assert_mostly(counts, *symbols):
    """Each symbol has samples of its own, and together they have most."""
    __tracebackhide__ = True
    assert all(counts[symbol] >= 10 for symbol in symbols), counts
    assert sum(counts[symbol] for symbol in symbols) >= 0.6 * counts.total(), counts


def problems(d, *filters):
    """What `profctl symbols` says of each file, by its dso."""
    rows = d.json("symbols", "--limit", "0", *filters)["rows"]
    return {row["dso"]: row["problem"] for row in reversed(rows)}


def wait_for_files(d):
    """A query waits only a few seconds for the files that are being read."""
    wait_until(lambda: d.json("status")["symbols"]["files_pending"] == 0, timeout=60)


def descendants(pid):
    children = run(["pgrep", "-P", str(pid)], check=False).stdout.split()
    return [found for child in map(int, children) for found in (child, *descendants(child))]


def descriptors(pid):
    """What each of a process's descriptors is open on."""
    targets = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets[int(link.name)] = str(link.readlink())
    return targets


def churn(d, directory, numbers, batch=100):
    """Run a distinct binary for each number, all with one build id. Returns their functions."""
    image = spinner(directory / "model", "churn_000000").read_bytes()
    functions = []
    for first in range(0, len(numbers), batch):
        paths = []
        for number in numbers[first:first + batch]:
            functions.append(f"churn_{number:06}")
            paths.append(directory / f"program{number}")
            paths[-1].write_bytes(image.replace(b"churn_000000", functions[-1].encode()))
            paths[-1].chmod(0o755)
        d.run(["sh", "-c", 'for program; do "$program" 0.003; done', "sh", *paths])
        wait_for_files(d)
        d.ctl("top", "--since", "1s")
        for path in paths:
            path.unlink()
    return functions


def start_jit(d, when, *names):
    """In a container of its own, whose /tmp goes with it."""
    script = 'exec 3<"$0"; mount -t tmpfs none /tmp; exec /proc/self/fd/3 "$@"'
    return d.spawn(["unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", script,
                    workload("names_jit"), when, "0.3", *names],
                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
