"""A member learns nothing from a file that the file system hides, and no address."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import require, run, wait_until, workload
from live.names import (CONFIG, FLAGS, assert_mostly, build_id, by_build_id, compile_program, samples, spinner,
                        split_debug)
from live.names import debug_dir  # noqa: F401

MEMBER = {"user": "nobody", "groups": ["users"]}
SECONDS = "0.1"


@pytest.fixture(scope="module")
def d(module_daemon, debug_dir):
    return module_daemon(*FLAGS, config=f"{CONFIG}group = users\n[symbols]\ndebug_dirs = {debug_dir}\n")


def lines(d, program, **who):
    rows = d.json("top", "--dso", program.name, "--sort", "srcline", **who)["rows"]
    assert rows
    return [row for row in rows if ".c:" in row["srcline"]]


def assert_unnamed(d, program):
    __tracebackhide__ = True
    counts = samples(d, "--dso", program.name)
    assert counts and all(symbol.startswith("[") for symbol in counts), counts


def members_directory(parent):
    path = parent / "member"
    path.mkdir()
    shutil.chown(path, "nobody")
    return path


@pytest.mark.sanitize
@pytest.mark.parametrize("guard", ["mode", "directory", "group"])
def test_code_and_lines_come_only_from_a_file_that_the_asker_may_read(d, public_tmp, guard):
    program = spinner(public_tmp / "bin" / guard, f"guarded_by_{guard}", "-g")
    d.run([program, SECONDS])
    assert d.json("annotate", f"guarded_by_{guard}", **MEMBER)["rows"] and lines(d, program, **MEMBER)

    if guard == "group":
        shutil.chown(program, group="staff")
    (program.parent if guard == "directory" else program).chmod(0o750)
    refusal = d.ctl("annotate", f"guarded_by_{guard}", check=False, **MEMBER)
    assert refusal.returncode == 1 and f"you may not read {program}" in refusal.stderr
    assert not lines(d, program, **MEMBER)
    allowed = {"user": "nobody", "groups": ["users", "staff"]} if guard == "group" else {}
    assert d.json("annotate", f"guarded_by_{guard}", **allowed)["rows"] and lines(d, program, **allowed)


def test_a_running_process_opens_no_way_to_its_file(d, tmp_path):
    program = spinner(tmp_path / "running", "still_running", "-g")
    process = d.spawn([program, "60"])
    try:
        wait_until(lambda: samples(d, "--dso", "running")["still_running"])
        assert "you may not read" in d.ctl("annotate", "still_running", check=False, **MEMBER).stderr
        assert not lines(d, program, **MEMBER)
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("mode", [0o600, 0o644], ids=["private", "public"])
@pytest.mark.parametrize("place", ["link", "build-id"])
def test_a_process_gets_names_only_from_a_debug_file_that_it_may_read(d, public_tmp, debug_dir, place, mode):
    name = f"{place[0]}{mode:o}"
    home = members_directory(public_tmp)
    program = spinner(home / name, f"secret_{name}", "-g")
    debug = split_debug(program, public_tmp / "kept" if place == "link" else by_build_id(debug_dir, program))
    if place == "link":
        (home / "planted").symlink_to(debug)
        run(["objcopy", f"--add-gnu-debuglink={home}/planted", program])
    debug.chmod(mode)
    # Only the member may read the program, so it is the member's rights that count.
    shutil.chown(program, "nobody")
    program.chmod(0o700)
    d.run([program, SECONDS], **MEMBER)
    if mode == 0o644:
        assert_mostly(samples(d, "--dso", name), f"secret_{name}")
        assert lines(d, program, **MEMBER)
        return
    assert_unnamed(d, program)
    assert not lines(d, program, **MEMBER) and not lines(d, program)
    # Nor does a second look, which root asks for, find it.
    key = d.json("symbols", "--dso", name)["rows"][0]["key"]
    d.call("io.profd.symbols.Recheck", {"files": [{"key": key, "path": str(program)}]})
    assert_unnamed(d, program)


def test_names_that_root_may_read_reach_no_copy_through_the_cache(d, tmp_path, public_tmp, debug_dir):
    original = spinner(tmp_path / "original", "roots_alone", "-g")
    split_debug(original, by_build_id(debug_dir, original)).chmod(0o600)
    d.run([original, SECONDS])
    assert_mostly(samples(d, "--dso", "original"), "roots_alone")
    copy = Path(shutil.copy(original, public_tmp / "copy"))
    # Whoever runs a public file first, everyone who runs it later gets the same names.
    d.run([copy, SECONDS])
    d.run([copy, SECONDS], **MEMBER)
    assert_unnamed(d, copy)
    assert lines(d, original) and not lines(d, copy, **MEMBER)


def test_root_in_a_container_gets_no_names_from_the_hosts_private_files(d, tmp_path, debug_dir):
    program = spinner(tmp_path / "root/confined", "hosts_alone", "-static")
    split_debug(program, by_build_id(debug_dir, program)).chmod(0o600)
    program.chmod(0o700)
    (tmp_path / "root/old").mkdir()
    d.run(["unshare", "-m", "sh", "-ec",
           "mount --bind root root; cd root; pivot_root . old; exec /confined 0.5"], cwd=tmp_path)
    assert_unnamed(d, program)


def test_shared_dwarf_is_read_only_if_the_asker_may(d, public_tmp, debug_dir):
    source = """#include <time.h>
        static inline __attribute__((always_inline)) void inlined_in_secret(void) {
            for (volatile int i = 0; i < 100000; i++) ; }
        int main(void) { while (clock() < CLOCKS_PER_SEC / 10) inlined_in_secret(); return 0; }"""
    first, second = (compile_program(public_tmp / name, source, "-g") for name in ("alt1", "alt2"))
    shared = debug_dir / ".dwz/common.debug"
    shared.parent.mkdir()
    run([require("dwz"), "-m", shared, first, second])
    shared.chmod(0o600)
    d.run([first])
    assert "inlined_in_secret" in str(lines(d, first))
    assert "inlined_in_secret" not in str(lines(d, first, **MEMBER))


def test_root_is_shown_no_file_that_a_members_dwarf_names(d, public_tmp):
    named = public_tmp / "named.c"
    named.write_text("not for members\n" * 20)
    source = f'#line 1 "{named}"\n' + "int main(void) { for (volatile int i = 0; i < 100000000; i++) ; }"
    program = compile_program(members_directory(public_tmp) / "points", source, "-g")
    shutil.chown(program, "nobody")
    d.run([program], **MEMBER)
    assert "not for members" in d.ctl("annotate", "main", "--in", "points").stdout
    named.chmod(0o600)
    for who in ({}, MEMBER):
        text = d.ctl("annotate", "main", "--in", "points", **who).stdout
        assert "named.c:1" in text and "not for members" not in text


def test_a_member_cannot_pass_its_dwarf_off_as_roots(d, public_tmp):
    named, home = public_tmp / "named.c", members_directory(public_tmp)
    named.write_text("not for members\n" * 20)
    named.chmod(0o600)
    source = f'#line 1 "{named}"\n' + "int main(void) { for (volatile int i = 0;; i++) ; }"
    for folder in (home / "bin", public_tmp / "roots"):
        folder.mkdir()
    program = compile_program(home / "bin/swapped", source, "-g")
    shutil.chown(program, "nobody")
    process = d.spawn([program], **MEMBER)
    try:
        wait_until(lambda: samples(d, "--dso", "swapped")["main"])
        (public_tmp / "roots/swapped").touch()
        (home / "bin").rename(home / "moved")
        (home / "bin").symlink_to(public_tmp / "roots")
        text = d.ctl("annotate", "main", "--in", "swapped").stdout
    finally:
        process.kill()
        process.wait()
    assert "named.c:1" in text and "not for members" not in text


@contextlib.contextmanager
def waiting_jit(d, public_tmp, when, **who):
    """Yields a JIT that has run its code, and the path of its map."""
    program = shutil.copy(workload("names_jit"), public_tmp)
    jit = d.spawn(["sh", "-c", 'read x; exec "$0" "$@"', program, when, SECONDS, "own name"],
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, **who)
    path = Path(f"/tmp/perf-{jit.pid}.map")

    def start():
        print(file=jit.stdin, flush=True)
        jit.stdout.readline()

    try:
        yield jit, path, start
    finally:
        jit.communicate("\n\n")
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("kind", ["own", "root's", "hard link", "symlink", "earlier process's"])
def test_only_a_processs_own_perf_map_is_read(d, public_tmp, kind):
    with waiting_jit(d, public_tmp, "never", **MEMBER) as (jit, path, start):
        planted = path.with_suffix(".planted")
        planted.write_text("0 7fffffffffffffff planted\n")
        planted.chmod(0o600)
        if kind in ("own", "symlink", "earlier process's"):
            shutil.chown(planted, "nobody")
        if kind == "earlier process's":
            os.utime(planted, (1, 1))
        {"hard link": os.link, "symlink": os.symlink}.get(kind, os.rename)(planted, path)
        start()
        counts = samples(d, "--pid", jit.pid, "--dso", "[[]jit]")
        planted.unlink(missing_ok=True)
    assert counts and (set(counts) == {"planted"}) == (kind == "own"), counts
    assert kind == "own" or all(symbol.startswith("[jit+0x") for symbol in counts), counts


def test_no_output_has_the_address_of_generated_code(d, profctl, public_tmp):
    with waiting_jit(d, public_tmp, "never") as (jit, _, start):
        start()
        (page,) = re.findall(r"^(\w+)000-\w+ rwxp", Path(f"/proc/{jit.pid}/maps").read_text(), re.M)
    snapshot = members_directory(public_tmp) / "snapshot"
    d.ctl("snapshot", "-o", snapshot, **MEMBER)
    for command in (["top"], ["dump"]):
        command += ["--pid", str(jit.pid), "--dso", "[[]jit]"]
        for output in (d.ctl(*command, **MEMBER), d.ctl(*command), profctl("--file", snapshot, *command)):
            assert "[jit+0x" in output.stdout and page not in output.stdout


def test_kernel_code_is_shown_to_a_member_who_may_read_the_kernel_and_with_no_address(d, debug_dir, tmp_path):
    release = os.uname().release
    d.run(["timeout", "1", "sh", "-c", "while :; do : </proc/self/stat; done"], check=False)
    symbols = [row["symbol"] for row in d.json("top", "--dso", "[[]kernel]", "-n", "12")["rows"]]
    installed = [f"/boot/vmlinuz-{release}", f"/lib/modules/{release}/vmlinuz"]
    readable = any(run(["test", "-r", path], check=False, **MEMBER).returncode == 0 for path in installed)

    identity = Path("/sys/kernel/notes").read_bytes().partition(b"\x14\0\0\0\x03\0\0\0GNU\0")[2][:20].hex()
    vmlinux = compile_program(tmp_path / "vmlinux", "_stext: nop\n", "-g", "-nostdlib", "-static",
                              f"-Wl,-e,0,--build-id=0x{identity}", suffix=".s")
    assert build_id(vmlinux) == identity
    debug = split_debug(vmlinux, by_build_id(debug_dir, vmlinux))
    debug.chmod(0o600)
    first = d.ctl("annotate", symbols[0], check=False, **MEMBER)
    assert first.returncode == 0 if readable else "you may read neither" in first.stderr

    debug.chmod(0o644)
    for symbol in symbols:
        for row in d.json("annotate", symbol, **MEMBER)["rows"]:
            assert not re.search(r"0xffff(ffff[89a-e]|[89a-e])[0-9a-f]{7}|-0x[1-7][0-9a-f]{7}\b", row["text"]), row
