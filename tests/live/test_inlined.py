"""Inlined functions are frames, as addr2line gives them, for as long as they can be had."""

import collections
import contextlib
import gzip
import json
import os
import re
import shutil
import signal
import sqlite3
import time
from pathlib import Path

import pytest
from cli.export_readers import READERS, fields, scalars
from cli.otlp import read_profiles
from cli.planted import plant
from harness import BUILD, require, run, wait_until
from live.names import CONFIG, FLAGS, build_id, by_build_id, compile_program, faulty_mount, split_debug
from live.names import debug_dir  # noqa: F401

MEMBER = {"user": "nobody", "groups": ["users"]}

# Three quarters of the time are in `heavy`, and a quarter in `light`. The multiplication sets the pace of both loops,
# however they are aligned. Their length varies, so that on no machine do they keep in step with the samples.
NESTED = r"""#include <time.h>
#define INLINE static inline __attribute__((always_inline))
#define SPIN(rounds) for (unsigned i = 0, x = 3; i < rounds; i++, x *= x) asm volatile("" : "+r"(x))
static unsigned seed;
INLINE void heavy(unsigned rounds) { SPIN(3 * rounds); }
INLINE void light(unsigned rounds) { SPIN(rounds); }
INLINE void middle(unsigned rounds) { heavy(rounds); light(rounds); }
__attribute__((noinline)) void holder(void) { middle(70000 + ((seed = seed * 69069 + 1) >> 16)); }
INLINE void outer(void) { while (clock() < CLOCKS_PER_SEC / 4) holder(); }
int main(void) { outer(); return 0; }
"""
HEAVY = ("main", "outer", "holder", "middle", "heavy")

CPP = r"""#include <algorithm>
#include <ctime>
#include <map>
#include <vector>
int main()
{
	std::map<unsigned, unsigned> counts;
	for (unsigned seed = 1; clock() < CLOCKS_PER_SEC / 3;) {
		std::vector<unsigned> keys(5000);
		std::generate(keys.begin(), keys.end(), [&] { return seed = seed * 69069 + 1; });
		std::sort(keys.begin(), keys.end(), [](unsigned a, unsigned b) { return a % 999 < b % 999; });
		for (unsigned key : keys) counts[key % 512]++;
	}
	return counts.empty();
}
"""

RUST = """use std::collections::BTreeMap;
fn main() {
    let (mut counts, mut seed) = (BTreeMap::new(), 1u32);
    for _ in 0..600 {
        let mut keys: Vec<u32> =
            (0..5000).map(|_| { seed = seed.wrapping_mul(69069).wrapping_add(1); seed }).collect();
        keys.sort_by_key(|key| key % 999);
        keys.iter().filter(|key| *key % 3 > 0).for_each(|key| *counts.entry(key % 512).or_insert(0) += 1);
    }
    assert!(!counts.is_empty());
}
"""


@pytest.fixture(scope="module")
def d(module_daemon, debug_dir):
    return module_daemon(*FLAGS, config=f"{CONFIG}group = users\n[symbols]\ndebug_dirs = {debug_dir}\n")


def ran(d, path, *flags, prepare=lambda program: None):
    program = compile_program(path, NESTED, "-g", "-O2", "-Wl,--build-id", *flags)
    prepare(program)
    d.run([program])
    d.ctl("top")
    return program


@pytest.fixture(scope="module")
def nested(d, debug_dir):
    def load_its_unwind_table(program):
        (debug_dir / "first").symlink_to(program)
        wait_until(lambda: d.run([debug_dir / "first"]) and ";_start;" in d.ctl("dump", "--comm", "first").stdout, timeout=30)

    return ran(d, debug_dir / "nested", prepare=load_its_unwind_table)


def children(ask, program, *options, **who):
    """The reply, and its rows by symbol."""
    reply = ask("top", "--children", "--limit", "0", "--comm", program.name, *options, **who)
    return reply, {row["symbol"]: row for row in reply["rows"]}


def note_on(reply, program):
    return next((note for note in reply["notices"] if f"inlined in {program.name} " in note), "")


@pytest.mark.sanitize
def test_top_with_children_has_marked_rows_for_inlined_functions(d, nested):
    reply, rows = children(d.json, nested)
    assert [rows[name]["inlined"] for name in HEAVY] == [False, True, False, True, True]
    assert rows["outer"]["children_percent"] > 80 and rows["middle"]["children_percent"] > 80
    assert rows["heavy"]["self_ns"] > 1.5 * rows["light"]["self_ns"] > 0
    assert sum(row["self_ns"] for row in reply["rows"]) == reply["total_ns"]
    assert not note_on(reply, nested)
    assert "[.] heavy (inlined)" in d.ctl("top", "--children", "--comm", "nested").stdout


def test_plain_top_and_no_inline_keep_to_the_functions_that_hold_them(d, nested):
    assert d.json("top", "--comm", "nested")["rows"][0]["symbol"] == "holder"
    reply, rows = children(d.json, nested, "--no-inline")
    assert "holder" in rows and not any(row["inlined"] for row in reply["rows"])
    assert "_[i]" not in d.ctl("dump", "--comm", "nested", "--no-inline").stdout


@pytest.mark.parametrize("name", ["heavy", "heavy (inlined)"])
def test_callers_go_through_inlined_functions(d, nested, name):
    rows = d.json("callers", name, "--comm", "nested", "--depth", "4")["rows"]
    assert [(row["symbol"], row["inlined"]) for row in rows[:5]] == [
        ("heavy", True), ("middle", True), ("holder", False), ("outer", True), ("main", False)]


@pytest.mark.sanitize
@pytest.mark.parametrize(("extension", "mark"), [
    ("folded", "_[i]"), ("json", ""), ("pb.gz", ""), ("speedscope.json", " (inlined)"),
    ("svg", " (inlined)")])
def test_every_export_has_inlined_frames(d, nested, tmp_path, extension, mark):
    path = tmp_path / f"profile.{extension}"
    d.ctl("dump", "--comm", "nested", "-o", path)
    [(stack, _)] = READERS[extension](path).most_common(1)
    assert stack[-5:] == ("main", f"outer{mark}", "holder", f"middle{mark}", f"heavy{mark}")


def test_the_page_has_inlined_frames(d, nested, tmp_path):
    d.ctl("dump", "--comm", "nested", "-o", tmp_path / "page.html")
    assert '"heavy (inlined)"' in (tmp_path / "page.html").read_text()


def test_otlp_has_inlined_frames_in_the_location_of_their_holder(d, nested):
    [profile] = read_profiles(d.ctl("dump", "--comm", "nested", "--format", "otlp", text=False).stdout)
    frames = next(sample for sample in profile.samples if sample.names[-5:] == HEAVY).frames[-5:]
    assert frames[0].location == frames[1].location != frames[2].location == frames[4].location
    assert frames[4].mapping_attributes == {"process.executable.build_id.gnu": build_id(nested)}


def test_json_marks_inlined_frames_and_has_each_stack_once(d, nested):
    stacks = d.json("dump", "--comm", "nested")["stacks"]
    assert tuple(stacks[0]["frames"][-5:]) == HEAVY
    assert stacks[0]["inlined"][-5:] == [False, True, False, True, True]
    keys = [str({**it, "samples": 0, "total_ns": 0}) for it in stacks]
    assert len(set(keys)) == len(keys)


def inlined_by_offset(path, program):
    """From a pprof file: the inlined functions at each offset of a program, innermost first."""
    profile = fields(gzip.decompress(path.read_bytes()))
    strings = [text.decode() for text in profile[6]]
    names = [strings[scalars(function)[2]] for function in profile[5]]
    [mapping] = (it[1] for it in map(scalars, profile[3]) if strings[it[5]] == str(program))
    return {scalars(it)[3]: [names[scalars(line)[1] - 1] for line in fields(it)[4][:-1]]
            for it in profile[4] if scalars(it)[2] == mapping}


def addr2line(program, offsets):
    """The same from binutils. Names have no parameters, and Rust's no hash. Also the program's symbols."""
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E", run(["readelf", "-lW", program]).stdout)
    bias = int(segment[2], 16) - int(segment[1], 16)
    text = run(["addr2line", "-aif", "-e", program], input="".join(f"{it + bias:x}\n" for it in offsets)).stdout
    text = run(["c++filt", "--no-params", "--no-verbose"], input=text).stdout
    symbols = {line.split(" ", 2)[2] for line in run(["c++filt", "--no-params"], input=run(
        ["nm", "--defined-only", program]).stdout).stdout.splitlines()}
    blocks = re.split(r"^0x\w+\n", text, flags=re.M)[1:]
    chains = [block.splitlines()[::2] for block in blocks]
    return {offset: chain[:-1] for offset, chain in zip(offsets, chains, strict=True)}, symbols


@pytest.mark.parametrize("compiler", ["g++", *(pytest.param(it, marks=pytest.mark.wide) for it in ("rustc", "clang++"))])
def test_inlined_frames_agree_with_addr2line(d, tmp_path, compiler):
    program = tmp_path / f"with-{compiler.rstrip('+')}"
    if compiler == "rustc":
        (tmp_path / "main.rs").write_text(RUST)
        run([require("rustc"), "-O", "-g", "-o", program, tmp_path / "main.rs"])
    else:
        # The addr2line of binutils 2.40 misreads the range lists of clang's DWARF 5.
        compile_program(program, CPP, "-O2", "-g" if compiler == "g++" else "-gdwarf-4",
                        compiler=compiler, suffix=".cc")
    d.run([program])
    d.ctl("dump", "--comm", program.name, "-o", tmp_path / "profile.pb.gz")
    ours = inlined_by_offset(tmp_path / "profile.pb.gz", program)
    depths = collections.Counter(map(len, ours.values()))
    assert sum(count for depth, count in depths.items() if depth >= 2) >= 15, depths
    theirs, symbols = addr2line(program, list(ours))
    for offset, names in theirs.items():
        # For an innermost C++ function with no mangled name, addr2line gives the symbol around it.
        if compiler != "rustc" and names and names[0] in symbols:
            names[0] = ours[offset][0]
        assert ours[offset] == names, hex(offset)


def compress(program, how):
    run(["objcopy", f"--compress-debug-sections={how}", program])


@pytest.mark.parametrize("how", [*(pytest.param(it, marks=pytest.mark.wide) for it in ("zlib", "zlib-gnu")), "zstd"])
def test_compressed_debug_files_have_inlined_functions(d, debug_dir, how):
    program = ran(d, debug_dir / how, f"-Wl,--build-id=0x{how.encode().hex()}", prepare=lambda it:
                  compress(split_debug(it, by_build_id(debug_dir, it)), how))
    assert children(d.json, program)[1]["heavy"]["inlined"]


def test_a_note_says_when_split_dwarf_is_private_or_of_another_build(d, debug_dir):
    program = ran(d, debug_dir / "split", "-gsplit-dwarf")
    [dwo] = debug_dir.glob("split*.dwo")
    dwo.chmod(0o600)
    reply, rows = children(d.json, program, **MEMBER)
    assert "heavy" not in rows and ".dwo" in note_on(reply, program)
    compile_program(debug_dir / "other/split", NESTED, "-g", "-O2", "-gsplit-dwarf", "-Dheavy=another")
    shutil.copy(debug_dir / "other" / dwo.name, dwo)
    reply, rows = children(d.json, program)
    assert "holder" in rows and "another" not in rows and ".dwo" in note_on(reply, program)


def test_split_dwarf_has_inlined_functions(d, debug_dir):
    assert children(d.json, ran(d, debug_dir / "apart", "-gsplit-dwarf"))[1]["heavy"]["inlined"]


@pytest.mark.wide
@pytest.mark.parametrize(("compiler", "flags", "packer"), [
    ("g++", ["-gdwarf-5", "-gz"], None),
    ("g++", ["-gdwarf-4"], "dwp"),
    ("clang++", ["-gdwarf-5"], "llvm-dwp"),
    ("clang++", ["-gdwarf-4", "-ffunction-sections"], None)])
def test_split_dwarf_gives_the_same_frames_as_whole_dwarf(d, tmp_path, compiler, flags, packer):
    name = f"split{compiler[0]}{flags[0][-1]}"
    (tmp_path / "first.cc").write_text("#include <vector>\nint first(int n) { return std::vector<int>(n).back(); }")
    (tmp_path / "main.cc").write_text(CPP)
    for program, split in ((name, ["-gsplit-dwarf"]), ("whole", [])):
        run([compiler, "-O2", "-g", *flags, *split, "-c", "first.cc", "main.cc"], cwd=tmp_path)
        run([compiler, *flags, "-o", program, "first.o", "main.o"], cwd=tmp_path)
        if split and packer:
            run([require(packer), "-o", f"{name}.dwp", "first.dwo", "main.dwo"], cwd=tmp_path)
            (tmp_path / "main.dwo").unlink()
        d.run([tmp_path / program])
        d.ctl("dump", "--comm", program, "-o", tmp_path / f"{program}.pb.gz")
    ours, whole = (inlined_by_offset(tmp_path / f"{it}.pb.gz", tmp_path / it) for it in (name, "whole"))
    both = ours.keys() & whole.keys()
    assert sum(len(whole[offset]) >= 2 for offset in both) >= 5
    assert {offset: ours[offset] for offset in both} == {offset: whole[offset] for offset in both}


def test_a_note_says_when_a_roll_up_has_taken_the_offsets(d, daemon, nested, tmp_path):
    (tmp_path / "state").mkdir()
    d.ctl("snapshot", "-o", tmp_path / "state/profd.db")
    plant(tmp_path / "state", [{"start": int(time.time()) + 200}], roll_up=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "state/profd.db")) as store, store:
        store.execute("DELETE FROM intervals WHERE level = 0")
    reply, rows = children(daemon("--no-collect", state_dir=tmp_path / "state").json, nested, "--since", "1h")
    assert "holder" in rows and not any(row["inlined"] for row in reply["rows"])
    assert any("inlined functions are not shown" in note and "rolled up" in note for note in reply["notices"])


def test_a_window_that_is_too_large_for_offsets_is_answered_whole_with_a_note(d, daemon, nested, tmp_path):
    """By function the planted intervals are one stack, and with offsets they are 200,000."""
    (tmp_path / "state").mkdir()
    d.ctl("snapshot", "-o", tmp_path / "state/profd.db")
    plant(tmp_path / "state", [{"duration": 0.01, **({} if part else {"start": time.time()}), "cpu": [
        {"comm": "other", "stack": f"a+{part + 1:#x};b+{row + 1:#x};c;d;e;f;g;h"} for row in range(1000)]}
        for part in range(200)])
    served = daemon("--no-collect", state_dir=tmp_path / "state", config="[query]\nmemory = 8M\n")
    window = ("--since", "1h", "--until", f"@{int(time.time()) + 60}")
    reply, rows = children(served.json, nested, *window)
    assert any("inlined functions are not shown" in note and "too large" in note for note in reply["notices"])
    plain = children(served.json, nested, *window, "--no-inline")[0]
    assert "holder" in rows and {key for key in reply if reply[key] != plain[key]} == {"filter", "notices"}


def test_a_debug_file_that_hangs_gets_a_note_and_does_not_hold_up_the_next_query(daemon, tmp_path):
    symbols = f"[symbols]\ndebug_dirs = {tmp_path}\n"
    d = daemon(*FLAGS, config=CONFIG + symbols)
    program = ran(d, tmp_path / "remote", prepare=lambda it: split_debug(it, by_build_id(tmp_path, it)))
    d.restart("--no-collect", config=f"{symbols}timeout = 2s\n")
    debug = by_build_id(tmp_path, program)
    with faulty_mount(tmp_path, shutil.move(debug, tmp_path)) as (served, control):
        debug.symlink_to(served)
        control.write_text("hang 0")
        reply, rows = children(d.json, program)
        assert "holder" in rows and "heavy" not in rows and "took too long" in note_on(reply, program)
        control.unlink()  # If the file were read again now, it would answer.
        assert "took too long" in note_on(children(d.json, program)[0], program)


def test_a_note_says_when_the_file_has_gone_and_a_snapshot_still_has_them(d, debug_dir, profctl, tmp_path):
    program = ran(d, debug_dir / "deployed")
    before = children(d.json, program)[1]["heavy"]
    d.ctl("snapshot", "-o", tmp_path / "snapshot.db")
    program.unlink()
    reply, rows = children(d.json, program)
    assert "heavy" not in rows and "holder" in rows
    assert "is gone" in note_on(reply, program)
    reply, rows = children(lambda *args: json.loads(
        profctl(*args, "--json", "--file", tmp_path / "snapshot.db").stdout), program)
    assert rows["heavy"]["samples"] == before["samples"] and not note_on(reply, program)


def test_a_member_gets_no_inlined_names_from_a_file_that_it_may_not_read(d, debug_dir, profctl, nested, public_tmp):
    program = ran(d, debug_dir / "secret", "-Dheavy=classified", prepare=lambda it: it.chmod(0o700))
    assert "classified" in children(d.json, program)[1]
    reply, rows = children(d.json, program, **MEMBER)
    assert "classified" not in rows and "may not read" in note_on(reply, program)
    assert "heavy" in children(d.json, nested, **MEMBER)[1]
    shutil.chown(public_tmp, "nobody")
    d.ctl("snapshot", "-o", public_tmp / "members.db", **MEMBER)
    d.ctl("snapshot", "-o", public_tmp / "roots.db")
    program.unlink()
    assert "classified" not in profctl("dump", "--file", public_tmp / "members.db").stdout
    assert "classified" in profctl("dump", "--file", public_tmp / "roots.db").stdout


def test_what_root_has_kept_of_a_private_file_is_not_served_to_a_member(d, daemon, debug_dir, tmp_path):
    private = ran(d, debug_dir / "private", "-Dheavy=classified", prepare=lambda it: it.chmod(0o700))
    public = ran(d, debug_dir / "public", "-Dheavy=published")
    d.ctl("snapshot", "-o", tmp_path / "kept.db")
    private.unlink()
    public.unlink()
    served = daemon("--no-collect", state_dir=tmp_path / "kept.db", config="[profd]\ngroup = users\n")
    assert "classified" in served.ctl("dump").stdout
    shown = served.ctl("dump", **MEMBER).stdout
    assert "published" in shown and "classified" not in shown


def test_an_incident_keeps_its_inlined_functions_past_a_deploy(daemon, tmp_path):
    d = daemon(*FLAGS, "--interval", "1s", config=f"{CONFIG}[incidents]\nwarm_up = 6s\nmin_duration = 2s\n")
    source = NESTED.replace("while (clock() < CLOCKS_PER_SEC / 4) holder();", "for (;; usleep(10000)) holder();")
    program = compile_program(tmp_path / "service", f"#include <unistd.h>\n{source}", "-g", "-O2")
    process = d.spawn([program])

    def kept():
        with contextlib.closing(sqlite3.connect(f"file:{d.state_dir}/profd.db?mode=ro", uri=True)) as store:
            return store.execute("SELECT 1 FROM objects JOIN names ON names.id = (objects.id << 24) + (1 << 20) + 1 "
                                 "WHERE name = 'service'").fetchall()

    wait_until(lambda: d.json("status")["incidents"]["services"], timeout=60)
    process.send_signal(signal.SIGSEGV)
    wait_until(kept, timeout=60)
    program.unlink()
    d.restart()
    assert children(d.json, program)[1]["heavy"]["inlined"]


def test_the_kernels_inlined_functions_come_from_the_file_with_its_build_id(daemon, tmp_path):
    d = daemon(*FLAGS, config=f"{CONFIG}[symbols]\ndebug_dirs = {tmp_path}\n")
    d.run(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=60", "status=none"])
    function = d.json("top", "--dso", "[kernel]")["rows"][0]["symbol"]
    symbols = (line.split() for line in Path("/proc/kallsyms").read_text().splitlines())
    addresses = {it[2]: int(it[0], 16) for it in symbols if len(it) == 3}
    size = min(it for it in addresses.values() if it > addresses[function]) - addresses[function]
    identity = Path("/sys/kernel/notes").read_bytes().partition(b"\x14\0\0\0\x03\0\0\0GNU\0")[2][:20].hex()
    # A stand-in for vmlinux, in which all of that function is one inlined call.
    vmlinux = compile_program(tmp_path / "vmlinux", f"""
        static inline __attribute__((always_inline)) void planted(void) {{ asm(".skip {size}"); }}
        void holder(void) {{ planted(); }}""", "-g", "-nostdlib", "-static", "-fcf-protection=none",
        f"-Wl,-e,0,-Ttext=0x40000000,--build-id=0x{identity}",
        f"-Wl,--defsym=_stext=holder-{addresses[function] - addresses['_stext']}")
    split_debug(vmlinux, by_build_id(tmp_path, vmlinux))
    assert f";{function}_[k];planted_[i]_[k] " in d.ctl("dump").stdout


@pytest.mark.wide
def test_go_has_its_inlined_functions(d, tmp_path):
    (tmp_path / "main.go").write_text("""package main
        var n int
        func inner() { for i := 0; i < 300000000; i++ { n += i } }
        func main() { inner() }""")
    run([require("go"), "build", "-o", "gopher", "main.go"], cwd=tmp_path,
        env={"GOCACHE": os.environ.get("GOCACHE", BUILD / "go-cache")})
    d.run([tmp_path / "gopher"])
    row = children(d.json, tmp_path / "gopher")[1]["main.inner"]
    assert row["inlined"] and row["self_percent"] > 60
