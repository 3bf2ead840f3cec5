"""Frames get the right names, from whichever file and table has them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, require, run, wait_until, workload
from live.languages import running
from live.names import (CONFIG, FLAGS, SPINNER, assert_mostly, build_id, by_build_id, compile_program, problems,
                        samples, spinner, split_debug, start_jit)
from live.names import debug_dir  # noqa: F401

SECONDS = "0.1"


@pytest.fixture(scope="module")
def d(module_daemon, debug_dir):
    """One daemon serves all. Each test tells its samples by the names of its programs."""
    return module_daemon(*FLAGS, config=f"{CONFIG}[symbols]\ndebug_dirs = {debug_dir}\n")


def user_samples(d, program):
    return samples(d, "--user", "--comm", program.name)


def run_until_named(d, argv, function, **options):
    """For a program whose file is out of reach once it has ended."""
    with running(d, argv, **options) as process:
        wait_until(lambda: samples(d, "--pid", process.pid)[function] >= 100, timeout=30)


@pytest.mark.timing
def test_processes_that_live_3_ms_are_named(d, tmp_path):
    program = spinner(tmp_path / "brief", "brief_spin", "-static")
    d.run(f"for i in $(seq 2000); do {program} 0.003; done")
    counts = user_samples(d, program)
    unnamed = sum(count for symbol, count in counts.items() if symbol.startswith("["))
    assert counts["brief_spin"] >= 3000
    assert unnamed <= 0.01 * counts.total(), counts


@pytest.mark.sanitize
@pytest.mark.timing
def test_one_brief_process_is_named_by_the_next_query(d, tmp_path):
    program = spinner(tmp_path / "once", "once_spin")
    d.run([program, "0.01"])
    assert user_samples(d, program)["once_spin"] > 0


def test_one_path_in_two_mount_namespaces(d, tmp_path):
    spinner(tmp_path / "host/twin", "on_the_host")
    spinner(tmp_path / "a/twin", "on_a_tmpfs")
    spinner(tmp_path / "b/twin", "on_an_overlay")
    (tmp_path / "empty").mkdir()
    for mount, function in (("mount -t tmpfs none host; cp a/twin host", "on_a_tmpfs"),
                            ("mount -t overlay none -o lowerdir=b:empty host", "on_an_overlay"), ("true", "on_the_host")):
        run_until_named(d, ["unshare", "-m", "sh", "-ec", f"{mount}; exec host/twin 60"], function, cwd=tmp_path)
    assert_mostly(samples(d, "--user", "--comm", "twin"),
                  "on_the_host", "on_a_tmpfs", "on_an_overlay")


def test_a_file_is_found_through_the_other_processes_of_its_container(d, tmp_path):
    spinner(tmp_path / "image/fleeting", "fleeting_spin", "-static")
    (tmp_path / "inside").mkdir()
    script = "mount -t tmpfs none inside; cp image/* inside; echo; read x; inside/fleeting 0.05; echo; read x"
    shell = d.spawn(["unshare", "-m", "sh", "-ec", script], cwd=tmp_path,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    shell.stdout.readline()
    # The process comes and goes before profd can look at it.
    d.suspend()
    print(file=shell.stdin, flush=True)
    shell.stdout.readline()
    d.resume()
    assert_mostly(samples(d, "--user", "--comm", "fleeting"), "fleeting_spin")
    shell.communicate("\n")


def test_a_deleted_binary_is_named_while_it_runs(d, tmp_path):
    program = spinner(tmp_path / "deleted", "deleted_spin")
    run_until_named(d, f"exec 3<{program}; rm {program}; exec /proc/self/fd/3 60", "deleted_spin")
    assert_mostly(samples(d, "--dso", "deleted"), "deleted_spin")


@pytest.mark.parametrize("how", ["replaced", "overwritten"])
def test_old_samples_keep_old_names(d, tmp_path, how):
    # One build id, one size and one layout: only the contents tell them apart.
    same = "-Wl,--build-id=0x0123456789abcdef"
    program = spinner(tmp_path / how, "version_one", same)
    upgrade = spinner(tmp_path / "new" / how, "version_two", same)
    inode = program.stat().st_ino
    d.run([program, "0.2"])
    assert_mostly(user_samples(d, program), "version_one")
    (os.rename if how == "replaced" else shutil.copyfile)(upgrade, program)
    assert (program.stat().st_ino == inode) == (how == "overwritten")
    d.run([program, "0.2"])
    assert_mostly(user_samples(d, program), "version_one", "version_two")


def test_a_forged_build_id_takes_no_names_from_the_real_file(d, tmp_path):
    real = spinner(tmp_path / "real", "honest_spin")
    forged = spinner(tmp_path / "forged", "forged_spin", f"-Wl,--build-id=0x{build_id(real)}")
    stripped = shutil.copy(real, tmp_path / "bare")
    run(["strip", stripped])
    for program in (stripped, forged, real):
        d.run([program, SECONDS])
    assert_mostly(user_samples(d, real), "honest_spin")
    assert_mostly(user_samples(d, forged), "forged_spin")


def test_copies_of_one_file_keep_their_own_dso(d, tmp_path):
    first = spinner(tmp_path / "copy_a", "copied_spin")
    for program in (first, shutil.copy(first, tmp_path / "copy_b")):
        d.run([program, SECONDS])
    for dso in ("copy_a", "copy_b"):
        assert_mostly(samples(d, "--dso", dso), "copied_spin")


def test_every_linker_gives_the_same_names(d, tmp_path):
    variants = [(linker, pie) for linker in ("bfd", "gold", "lld") for pie in ("pie", "no-pie")]
    for linker, pie in variants:
        require(f"ld.{linker}")
        d.run([spinner(tmp_path / f"{linker}-{pie}", "linked_spin", f"-fuse-ld={linker}",
                       f"-{pie}"), SECONDS])
    for linker, pie in variants:
        assert_mostly(samples(d, "--user", "--comm", f"{linker}-{pie}"), "linked_spin")


def test_a_stripped_function_never_takes_its_neighbours_name(d, tmp_path):
    source = "int neighbour(void) { return 1; }\n" + SPINNER.replace("int main", "int enter")
    library = compile_program(tmp_path / "libhidden.so", source, "-shared", "-fPIC",
                              "-fno-toplevel-reorder")
    lines = [line.split() for line in run(["nm", "-n", library]).stdout.splitlines()]
    order = [line[-1] for line in lines]
    assert order.index("FUNCTION") == order.index("neighbour") + 1
    start = int(lines[order.index("FUNCTION")][0], 16)
    run(["strip", library])
    program = compile_program(tmp_path / "hidden", "int enter(int, char **);\n"
                              "int main(int c, char **v) { return enter(c, v); }", library)
    d.run([program, SECONDS])
    counts = samples(d, "--dso", "libhidden.so")
    assert_mostly(counts, f"[libhidden.so+{start:#x}]")
    assert "neighbour" not in counts
    assert problems(d)["libhidden.so"] == "stripped"


def keep_by_build_id(program, debug_dir):
    split_debug(program, by_build_id(debug_dir, program))


def keep_by_link(program, debug_dir, folder="."):
    debug = split_debug(program, program.parent / folder / "kept.dbg")
    run(["objcopy", f"--add-gnu-debuglink={debug}", program])
    return debug


def keep_by_link_below(program, debug_dir):
    keep_by_link(program, debug_dir, ".debug")


def keep_as_mini(program, debug_dir):
    debug = split_debug(program, program.with_name("mini"))
    run(["strip", "--strip-debug", debug])
    run([require("xz"), debug])
    run(["objcopy", "--add-section", f".gnu_debugdata={debug}.xz", program])


@pytest.mark.parametrize(("keep", "identity"), [
    (keep_by_build_id, "sha1"), (keep_by_link, "sha1"), (keep_by_link, "none"),
    (keep_by_link_below, "sha1"), (keep_as_mini, "sha1")])
def test_symbols_kept_elsewhere(d, tmp_path, debug_dir, keep, identity):
    function = f"{keep.__name__}_{identity}"
    program = spinner(tmp_path / function, function, "-g", f"-Wl,--build-id={identity}")
    keep(program, debug_dir)
    d.run([program, SECONDS])
    assert_mostly(samples(d, "--dso", function), function)


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_another_builds_debug_file_is_not_used(d, tmp_path, debug_dir, identity):
    flag = f"-Wl,--build-id={identity}"
    program = spinner(tmp_path / f"mismatch-{identity}", "right_spin", flag, "-fno-plt")  # A stub would have a name.
    split_debug(spinner(tmp_path / "other", "wrong_spin", flag), keep_by_link(program, debug_dir))
    d.run([program, SECONDS])
    counts = samples(d, "--dso", program.name)
    assert counts and all(symbol.startswith("[mismatch") for symbol in counts), counts


def test_a_debug_file_inside_a_container(d, tmp_path):
    root = tmp_path / "root"
    program = spinner(root / "contained", "contained_spin", "-static")
    split_debug(program, by_build_id(root / "usr/lib/debug", program))
    (root / "old").mkdir()
    script = "mount --bind root root; cd root; pivot_root . old; exec /contained 60"
    run_until_named(d, ["unshare", "-m", "sh", "-ec", script], "contained_spin", cwd=tmp_path)
    assert_mostly(samples(d, "--dso", "contained"), "contained_spin")


@pytest.mark.sanitize
@pytest.mark.parametrize("file", ["kept", "gone"])
@pytest.mark.timing
def test_a_debug_file_that_comes_later_names_history(d, tmp_path, debug_dir, file):
    second = SPINNER.partition("int main")[0].replace("FUNCTION", "second_spin")
    source = second + SPINNER.replace("\tFUNCTION", "(argc > 2 ? second_spin : FUNCTION)")
    program = compile_program(tmp_path / f"late-{file}", source.replace("FUNCTION", f"late_{file}"),
                              "-fuse-ld=lld")
    installed = by_build_id(debug_dir, program)
    debug = split_debug(program, tmp_path / "debug")
    d.run([program, SECONDS])
    before = samples(d, "--dso", program.name)
    assert f"late_{file}" not in before
    if file == "gone":
        program.unlink()
    installed.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(debug, installed)
    after = samples(d, "--dso", program.name)
    assert_mostly(after, f"late_{file}")
    assert after.total() == before.total()
    if file == "kept":
        # Seen before the debug file came, and now in a function that history does not have.
        d.run([program, SECONDS, "again"])
        assert samples(d, "--dso", program.name)["second_spin"] >= 10


def test_the_vdso_is_named_and_its_callers_found(d, tmp_path):
    program = compile_program(tmp_path / "clocks", r"""
        #include <time.h>
        __attribute__((noinline)) static void ask_the_time(void) {
            struct timespec now;
            while (clock() < CLOCKS_PER_SEC / 2)
                for (int i = 0; i < 100000; i++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        }
        int main(void) { ask_the_time(); return 0; }""")
    d.run([program])
    assert_mostly(samples(d, "--comm", "clocks", "--dso", "[[]vdso]"), "__vdso_clock_gettime")
    folded = d.ctl("dump", "--comm", "clocks").stdout
    assert ";main;ask_the_time;clock_gettime;__vdso_clock_gettime " in folded


@pytest.mark.parametrize("flags", ["-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=mold", "-Wl,-z,ibtplt,-z,now"])
@pytest.mark.timing
def test_a_stub_of_the_plt_is_named_and_its_caller_found(d, tmp_path, flags):
    if "mold" in flags:
        require("mold")
    library = compile_program(tmp_path / "libnothing.so", "void other(void) {}\n"
                              "void nothing(void) {}", "-shared")
    program = compile_program(tmp_path / f"plt{flags[-3:]}", r"""
        #include <time.h>
        void other(void), nothing(void);
        int main(void) {
            other();
            while (clock() < CLOCKS_PER_SEC / 2)
                for (int i = 0; i < 100000; i++) nothing();
            return 0;
        }""", flags, library)
    run(["strip", "--keep-symbol=main", program])  # mold names its stubs in .symtab.
    d.run([program])
    counts = samples(d, "--dso", program.name)
    assert counts["nothing@plt"] > 0 and counts["nothing@plt"] > counts["other@plt"], counts
    assert ";main;nothing@plt " in d.ctl("dump", "--comm", program.name).stdout


def test_cpp_names_are_demangled(d, tmp_path):
    source = SPINNER.replace("__attribute__", "namespace app { template <class T> struct Engine { __attribute__")
    source = source.replace("int main", "}; }\nint main").replace("\tFUNCTION", "app::Engine<int>::FUNCTION")
    program = compile_program(tmp_path / "cpp", source, compiler=require("g++"), suffix=".cc")
    d.run([program, SECONDS])
    assert_mostly(user_samples(d, program), "app::Engine<int>::FUNCTION")


@pytest.mark.parametrize("length", [8, 40], ids=["long", "past the demangler's limit"])
@pytest.mark.timing
def test_methods_of_a_class_with_40_template_arguments_keep_their_rows(d, tmp_path, length):
    types = [f"T{i:0{length}}" for i in range(40)]
    method = SPINNER[SPINNER.index("__attribute__"):SPINNER.index("int main")]
    program = compile_program(tmp_path / f"wide{length}", f"""#include <time.h>
        namespace a_rather_long_namespace {{ {"".join(f"struct {name};" for name in types)} }}
        using namespace a_rather_long_namespace;
        template <class... T> struct Engine {{
            {method.replace("FUNCTION", "light")} {method.replace("FUNCTION", "heavy")} }};
        using Wide = Engine<{", ".join(types)}>;
        int main() {{ Wide::light(0.05); Wide::heavy(0.15); }}""", compiler=require("g++"), suffix=".cc")
    d.run([program])
    (first, _), (second, _) = samples(d, "--dso", program.name).most_common(2)
    assert first.startswith("Engine<a_rather_long_namespace::T0") and len(first) < 100
    assert first.endswith(">::heavy") and second == first.replace("heavy", "light")


@pytest.mark.parametrize("flags", [[], ["-C", "symbol-mangling-version=v0"]], ids=["usual", "v0"])
def test_rust_names_are_demangled(d, tmp_path, flags):
    name = f"rusty{len(flags)}"
    (tmp_path / f"{name}.rs").write_text("""
        mod engine {
            #[inline(never)]
            pub fn spin() {
                let mut n = 0u64;
                for i in 0..300_000_000 { unsafe { std::ptr::write_volatile(&mut n, i) } }
            }
        }
        fn main() { engine::spin() }""")
    run([require("rustc"), "-O", *flags, f"{name}.rs"], cwd=tmp_path)
    d.run([tmp_path / name])
    assert_mostly(user_samples(d, tmp_path / name), f"{name}::engine::spin")


def test_a_stripped_go_program_is_named(d, tmp_path):
    (tmp_path / "main.go").write_text("""package main
        type engine struct{ n int }
        //go:noinline
        func (e *engine) spin() { for i := 0; i < 300000000; i++ { e.n += i } }
        func main() { new(engine).spin() }""")
    program = tmp_path / "gopher"
    run([require("go"), "build", "-ldflags=-s -w", "-o", program, "main.go"],
        cwd=tmp_path, env={"GOCACHE": os.environ.get("GOCACHE", BUILD / "go-cache")})
    d.run([program])
    assert_mostly(user_samples(d, program), "main.(*engine).spin")


# A table of one function as Go 1.26 writes it: only the module's record says where the code is.
GO_1_26 = """.section .gopclntab, "a"
table: .long 0xfffffff1; .byte 0, 0, 1, 8; .quad 1, 0, 0, names - table, 0, 0, 0, pairs - table
names: .asciz "main.planted"; .balign 4
pairs: .long 0, 12, 128; .skip 44
.section .go.module, "aw"
.quad table; .skip 16 * 8; .quad 2, 2, 0, 0, 0, FUNCTION
.section .note.GNU-stack, ""
"""


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_go_code_that_follows_c_is_named(d, tmp_path, linker):
    (tmp_path / "table.s").write_text(GO_1_26)
    program = compile_program(tmp_path / f"cgo-{linker}", SPINNER.replace("static ", ""),
                              tmp_path / "table.s", "-s", "-pie", f"-fuse-ld={linker}")
    d.run([program, SECONDS])
    assert_mostly(user_samples(d, program), "main.planted")


INLINED = r"""#include <time.h>
static inline __attribute__((always_inline)) void inner(void)
{
	for (volatile int i = 0; i < 100000; i++) ; /* 4 */
}
int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		inner(); /* 9 */
	return 0;
}
"""


@pytest.mark.parametrize(("compiler", "separate"), [("gcc", False), ("clang", False), ("gcc", True)])
@pytest.mark.timing
def test_source_lines_and_inlined_functions(d, tmp_path, debug_dir, compiler, separate):
    name = f"lines-{compiler}-{separate}"
    program = compile_program(tmp_path / name, INLINED, "-g", "-gz", "-Wl,--build-id",
                              compiler=compiler)
    if separate:
        keep_by_build_id(program, debug_dir)
    d.run([program])
    if separate:
        d.ctl("top")
        program.unlink()
    rows = d.json("top", "--dso", name, "--sort", "srcline,symbol", "--children")["rows"]
    hot = {(row["srcline"], row["function"]): row
           for row in rows if row["children_percent"] > 60}
    assert hot[f"{name}.c:4", "inner"]["self_percent"] > 60
    assert hot[f"{name}.c:9", "main"]["self_percent"] < 40


def test_inlined_functions_are_named_from_dwarf_shared_through_dwz(d, tmp_path, debug_dir):
    source = INLINED.replace("inner", "inner_with_a_long_name")
    first, second = (compile_program(tmp_path / name, source, "-g") for name in ("dwz1", "dwz2"))
    (debug_dir / ".dwz").mkdir()
    run([require("dwz"), "-m", debug_dir / ".dwz/common.debug", first, second])
    assert b"inner_with_a_long_name" not in first.read_bytes()
    d.run([first])
    row = d.json("top", "--dso", "dwz1", "--sort", "srcline")["rows"][0]
    assert (row["srcline"], row["function"]) == ("dwz1.c:4", "inner_with_a_long_name")


@pytest.mark.sanitize
@pytest.mark.timing
def test_a_perf_map_in_a_container_with_an_address_reused(d):
    jit = start_jit(d, "before", "first tenant", "second tenant")
    jit.stdout.readline()
    before = samples(d, "--dso", "[[]jit]")["first tenant"]
    jit.communicate("\n\n")
    counts = samples(d, "--dso", "[[]jit]")
    assert before >= 100
    assert counts["first tenant"] == before and counts["second tenant"] >= 100, counts


@pytest.mark.timing
def test_a_perf_map_written_at_exit_names_history(d):
    jit = start_jit(d, "after", "told at last")
    jit.stdout.readline()
    assert "no-perf-map" in [row["problem"] for row in d.json("symbols", "--dso", "[[]jit]")["rows"]]
    jit.communicate("\n")
    wait_until(lambda: samples(d, "--dso", "[[]jit]")["told at last"] >= 100)


def test_a_perf_map_names_history_however_often_it_is_asked_for(d):
    jit = start_jit(d, "after", "long awaited")
    jit.stdout.readline()
    for _ in range(12):
        assert not samples(d, "--dso", "[[]jit]")["long awaited"]
    jit.communicate("\n")
    wait_until(lambda: samples(d, "--dso", "[[]jit]")["long awaited"] >= 100)


@pytest.mark.parametrize("where", ["host", "container"])
@pytest.mark.timing
def test_a_jit_that_ends_before_profd_can_look_is_named(d, where):
    name = f"brief on {where}"
    prefix = ["unshare", "--mount", "--pid", "--fork"] if where == "container" else []
    script = f"""exec 3<"$0"; {"mount -t tmpfs none /tmp" if prefix else ""}
        echo; read x; /proc/self/fd/3 before 0.05 "$1" </dev/null & wait; echo; read x; rm /tmp/perf-$!.map"""
    shell = d.spawn([*prefix, "sh", "-ec", script, workload("names_jit"), name],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    shell.stdout.readline()
    d.suspend()
    print(file=shell.stdin, flush=True)
    said = [shell.stdout.readline(), shell.stdout.readline()]
    d.resume()
    assert said == [f"{name}\n", "\n"] and samples(d, "--dso", "[[]jit]")[name] >= 10
    shell.communicate("\n")


def test_an_interpreters_loop_is_pointed_out_when_its_frames_are_not_read(daemon):
    d = daemon(*FLAGS, config=CONFIG + "[runtimes]\nenabled = no\n")
    python = d.spawn(["/usr/bin/python3", "-c", "def loop(a):\n for _ in [0] * 4000000: a = b = c = d = e = a\nloop(0)"])
    python.wait()
    assert "python -X perf" in " ".join(d.json("top", "--pid", python.pid)["notices"])


@pytest.mark.timing
def test_bpf_programs_are_named_after_they_have_gone(d):
    reads = d.json("status")["symbols"]["kallsyms_reads"]
    for name in ("planted_one", "planted_two"):
        d.run([workload("names_bpf"), name, "0.2"])
        counts = samples(d, "--dso", "[[]bpf]")
        assert sum(count for symbol, count in counts.items() if symbol.endswith(name)) >= 100
    assert d.json("status")["symbols"]["kallsyms_reads"] - reads <= 1


@pytest.mark.wide
def test_more_bpf_programs_than_a_ring_holds_do_not_have_kallsyms_read_again(daemon):
    d = daemon("--interval", "60s", config=CONFIG)
    reads = d.json("status")["symbols"]["kallsyms_reads"]
    run(f"for i in $(seq 500); do taskset -c 0 {workload('names_bpf')} planted 0; done")
    assert d.json("status")["symbols"]["kallsyms_reads"] == reads


def test_kernel_lines_come_from_the_file_with_its_build_id(d, tmp_path, debug_dir):
    reader = d.spawn(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=60", "status=none"])
    reader.wait()
    (function, _), = samples(d, "--kernel", "--pid", reader.pid).most_common(1)
    symbols = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    addresses = {fields[2]: int(fields[0], 16) for fields in symbols if len(fields) == 3}
    if function not in addresses:
        pytest.skip(f"{function} is in a module")
    size = min(a for a in addresses.values() if a > addresses[function]) - addresses[function]
    notes = Path("/sys/kernel/notes").read_bytes()
    identity = notes.partition(b"\x14\0\0\0\x03\0\0\0GNU\0")[2][:20].hex()
    # A stand-in for vmlinux, linked at another address, in which that function alone is line 4.
    vmlinux = compile_program(tmp_path / "vmlinux", f"""_stext:
        nop
        .skip {addresses[function] - addresses["_stext"] - 1}
        nop
        .skip {size - 1}
        nop
        """, "-g", "-nostdlib", "-static", f"-Wl,-e,0,--build-id=0x{identity}", suffix=".s")
    split_debug(vmlinux, by_build_id(debug_dir, vmlinux))
    rows = d.json("top", "--kernel", "--pid", reader.pid, "--sort", "symbol,srcline")["rows"]
    assert [row["symbol"] for row in rows if row["srcline"] == "vmlinux.s:4"] == [function]
