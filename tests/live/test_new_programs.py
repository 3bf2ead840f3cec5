"""Programs that profd has never seen: their first samples, and the parser that a series of them shares."""
import contextlib
import os
import signal
from pathlib import Path

import pytest
from harness import run, wait_until, workload
from live.names import CONFIG, FLAGS, descendants, descriptors, spinner, wait_for_files
from live.stacks import FAST, check_first_samples, complete_share, finished_later, folded, matching, shape_command, warm
from live.storing import away_from_the_hour

NOBODY = 65534
# Where these walks end: at code with no row, or beyond the part of the stack that is searched.
LEFT_CUT = {"garbage": "with_garbage;inner;spin", "large": "large;inner;spin", "altstack": "[^;]+;handler;inner;spin"}
FINISHED = ["plain", "realigned", "no_row", "signal", "thread", "syscall", "vdso"]


def name_tables(d):
    """For each cached table of names, the digest of its file, and what sets it apart from those of copies."""
    return [tuple(path.name.split("-")[1:3]) for path in (d.state_dir / "symbols").glob("*.names*")]


def private_tables(d):
    return [digest for digest, variant in name_tables(d) if variant]


@pytest.fixture(scope="module")
def first_samples(module_daemon, tmp_path_factory):
    """The stacks of new programs that began and ended while profd was stopped, and so had no table."""
    d = module_daemon("--interval", "1h", "--frequency", "199", config=FAST)
    program, directory = workload("stack_shapes_gcc"), tmp_path_factory.mktemp("new")
    warm(d, shape_command(program, "vdso", 0.2), "vdso")
    away_from_the_hour()
    pids = []
    for shape in [*FINISHED, *LEFT_CUT, "deep"]:
        copy, known = directory / shape, len(name_tables(d))
        copy.write_bytes(program.read_bytes() + shape.encode())
        copy.chmod(0o755)
        d.suspend()
        try:
            pids.append((process := d.spawn([copy, shape, "0.15", "1000" if shape == "deep" else "0"])).pid)
            assert process.wait(60) == 0
        finally:
            d.resume()
        wait_until(lambda: len(name_tables(d)) > known, timeout=30)
    wait_until(lambda: not descendants(d.pid), timeout=60, what="the helpers to finish")
    stacks = folded(d, "--pid", ",".join(map(str, pids)))
    assert finished_later(d) >= 3 * len(FINISHED)
    return stacks


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", FINISHED)
def test_a_walk_is_finished_when_its_table_comes(first_samples, shape):
    assert check_first_samples(first_samples[shape], shape) >= 3
    assert complete_share(first_samples[shape]) > 0.5, first_samples[shape]


@pytest.mark.parametrize("shape", LEFT_CUT)
def test_a_walk_that_needs_more_than_was_kept_stays_cut_short(first_samples, shape):
    judged = matching(first_samples[shape], ";spin$")
    further = matching(judged, rf"^\[truncated\];{LEFT_CUT[shape]}$")
    assert further and set(judged - further) <= {"[truncated];spin"}, judged


def test_a_walk_that_is_finished_later_has_the_usual_limit(first_samples):
    judged = matching(first_samples["deep"], ";spin$")
    assert set(judged) - {"[truncated];spin"} == {"[truncated]" + ";recurse" * 190 + ";inner;spin"}


def make_series(directory, count, owner=lambda number: 0):
    """Small programs that differ in the name of their function, which is also their own."""
    image = spinner(directory / "model", "series_00").read_bytes()
    paths = [directory / f"series_{number:02}" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(image.replace(b"series_00", path.name.encode()))
        path.chmod(0o755)
        os.chown(path, owner(number), 0)
    return paths


def check_names(d, paths):
    wait_for_files(d)
    rows = d.json("top", "--sort", "dso,symbol", "--limit", "0", "--user")["rows"]
    found = {(row["dso"], row["symbol"]) for row in rows if row["symbol"].startswith("series_")}
    assert found == {(path.name, path.name) for path in paths}


def reused_parser(d):
    for pid in descendants(d.pid):
        with contextlib.suppress(OSError):
            if (Path(f"/proc/{pid}/comm").read_text() == "profd-parser\n"
                    and any("memfd:small" in target for target in descriptors(pid).values())):
                return pid
    return None


@pytest.mark.sanitize
def test_a_series_of_small_programs_shares_a_parser_whose_tables_serve_no_copy(daemon, public_tmp):
    d = daemon(*FLAGS, config=CONFIG)
    paths = make_series(public_tmp, 40, lambda number: NOBODY)
    d.run(["sh", "-c", 'for program; do "$program" 0.02; done', "sh", *paths], user="nobody")
    check_names(d, paths)
    private = private_tables(d)
    assert len(private) >= 10
    assert not set(private) & {digest for digest, variant in name_tables(d) if not variant}

    # Root does not own these, so each has its own parser.
    run(f"mkdir {public_tmp}/copies; cp -p {public_tmp}/series_* {public_tmp}/copies")
    d.run(f"for program in {public_tmp}/copies/*; do $program 0.02; done")
    wait_for_files(d)
    assert set(private) <= {digest for digest, variant in name_tables(d) if not variant}


def test_a_reused_parser_is_confined_and_its_death_loses_no_names(daemon, tmp_path):
    d = daemon(*FLAGS, config=CONFIG)
    paths = make_series(tmp_path, 60)
    waiting = iter(paths)

    def status_of_parser():
        d.run([next(waiting), "0.02"])
        with contextlib.suppress(OSError):
            if pid := reused_parser(d):
                held = [target for fd, target in descriptors(pid).items() if fd > 2]
                status = dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
                return status["Seccomp"] == "2" and len(held) == 4 and (pid, status, held)
        return None

    pid, status, held = wait_until(status_of_parser, timeout=60)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    assert set(status["Uid"].split()) == {str(NOBODY)} and int(status["CapPrm"], 16) == 0
    assert sorted(target.split(":")[0] for target in held) == ["/memfd"] * 3 + ["socket"]
    before = len(private_tables(d))
    d.run(["sh", "-c", 'for program; do "$program" 0.02; done', "sh", *waiting])
    check_names(d, paths)
    assert len(private_tables(d)) > before


@pytest.mark.parametrize("apart", ["users", "cgroups", "mount namespaces", "read-only", "overlay"])
def test_no_parser_is_reused_for_a_file_that_the_last_program_could_not_overwrite(daemon, public_tmp, apart):
    d = daemon(*FLAGS, config=CONFIG)
    directory, other = public_tmp / "programs", d.cgroup.child("other")
    paths = make_series(directory, 12, lambda number: NOBODY if apart == "users" and number % 2 else 0)
    directory.chmod(0o755)
    (public_tmp / "empty").mkdir()
    mount = {"read-only": ["--bind", "-o", "ro", directory],
             "overlay": ["-t", "overlay", "-o", f"lowerdir={directory},upperdir={public_tmp}/empty,workdir={public_tmp}/work", "none"]}.get(apart)
    with contextlib.ExitStack() as cleanup:
        if mount:
            (public_tmp / "work").mkdir()
            if run(["mount", *mount, directory], check=False).returncode:
                pytest.skip(f"this machine cannot make a mount that is {apart}")
            cleanup.callback(run, ["umount", "--lazy", directory])
        neighbour = d.spawn(["unshare", "--mount", "sleep", "600"])  # Keeps that namespace alive.
        wait_until(lambda: open(f"/proc/{neighbour.pid}/comm").read() == "sleep\n")
        enter = ["nsenter", "--mount", "--target", str(neighbour.pid)]
        for number, path in enumerate(paths):
            odd = apart if number % 2 else None
            (other if odd == "cgroups" else d).run([*(enter if odd == "mount namespaces" else []), path, "0.03"],
                                                   user="nobody" if odd == "users" else None)
            wait_for_files(d)
        check_names(d, paths)
    assert not private_tables(d)
