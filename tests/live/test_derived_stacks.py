"""Stacks through code that has no unwind information, and stacks that begin on no thread."""
import re
import shutil

import pytest
from harness import require, run, wait_until, workload
from live.stacks import FAST, KERNEL, MAIN, complete_share, folded, matching, profile, steady, warm, x264_command

# musl is stripped, so its own frames have names only where it exports them.
ANY = r"[^;]+"
MUSL_MAIN = rf"_start(;{ANY})?;main"
MUSL_SHAPES = {
    "own": (r";spin$", rf"{MUSL_MAIN};own;spin"),
    "sort": (r"qsort", rf"{MUSL_MAIN};sort;qsort(_r|@plt)?(;{ANY})*"),
    "reads": (r"read_zero", rf"{MUSL_MAIN};reads;read(;{ANY})+{KERNEL}+"),
    "formats": (r"printf", rf"{MUSL_MAIN};formats;snprintf(@plt)?(;{ANY})*"),
    "thread": (r";spin$", rf"{ANY};{ANY};thread_main;own;spin"),
    "signal": (r";spin$", rf"{MUSL_MAIN};interrupted;raise(;{ANY})+;handler;spin"),
}


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=FAST)


def check(stacks, judged, expected, least=10):
    """Enough of the stacks match `judged`, and each of those is exactly `expected`."""
    found = matching(stacks, judged)
    assert found.total() >= least, stacks.most_common(5)
    assert not list(found - matching(found, rf"^{expected}$"))


@pytest.fixture(scope="module", params=["musl", pytest.param("musl_static", marks=pytest.mark.wide)])
def musl(request, d):
    program = workload(f"stack_native_{request.param}")
    warm(d, [program, "sort", "0.1"], "sort")
    processes = [d.spawn([program, shape, "0.1"]) for shape in MUSL_SHAPES]
    assert [process.wait(60) for process in processes] == [0] * len(processes)
    return folded(d, "--pid", ",".join(str(process.pid) for process in processes))


@pytest.mark.parametrize("shape", MUSL_SHAPES)
def test_a_program_on_musl_is_whole(musl, shape):
    check(musl[shape], *MUSL_SHAPES[shape])
    assert complete_share(musl[shape]) > 0.97, list(matching(musl[shape], "truncated"))


def test_a_stripped_function_with_no_unwind_information_is_one_row(d, tmp_path):
    whole = workload("stack_native_musl_static")
    program = shutil.copy(whole, tmp_path / "bare")
    run([require("strip"), program])
    starts = {int(line.split()[0], 16) for line in run(["nm", "--defined-only", whole]).stdout.splitlines()}
    base = int(re.search(r"LOAD +0x0+ (0x\w+)", run(["readelf", "-lW", whole]).stdout)[1], 16)
    process = d.spawn([program, "formats", "0.3"])
    assert process.wait(60) == 0
    rows = set(re.findall(r"\[bare\+(0x\w+)\]", d.ctl("top", "--pid", process.pid, "-n", "0").stdout))
    assert len(rows) >= 3 and not [row for row in rows if base + int(row, 16) not in starts]


@pytest.mark.parametrize("strip", [pytest.param(["strip"], marks=pytest.mark.wide), ["llvm-objcopy", "--strip-sections"]],
                         ids=["symbols", "sections"])
def test_a_static_program_with_nothing_but_its_code_is_whole(d, tmp_path, strip):
    whole = workload("stack_native_musl_static")
    program = shutil.copy(whole, tmp_path)
    run([require(strip[0]), *strip[1:], program])
    depths = [{stack.count(";") for stack, count in warm(d, [path, "own", "0.1"], "own").items() if count > 20}
              for path in (whole, program)]
    assert depths[0] == depths[1] != set()


def test_the_assembly_in_gmp_is_under_its_callers(d):
    stacks = steady(d, [workload("stack_gmp"), "0.3"], "stack_gmp")
    check(stacks, r"mul_basecase", rf"{MAIN};__gmpz_(mul|ui_pow_ui);.*", least=50)


@pytest.mark.wide
def test_the_assembly_in_x264_is_under_its_callers(d, tmp_path):
    stacks = warm(d, x264_command(tmp_path, frames=6), "x264")
    in_encoder = matching(stacks, "x264_encoder_encode")
    assert in_encoder.total() > 100 and all(stack.startswith(("_start;", "[x264")) for stack in in_encoder)


@pytest.fixture(scope="module")
def nasm(d):
    return steady(d, [workload("stack_nasm"), "0.3"], "stack_nasm", judged="plain_kernel")


@pytest.mark.parametrize("kind", ["plain", "aligned"])
def test_an_assembly_function_is_under_its_real_caller(nasm, kind):
    check(nasm, rf"{kind}_kernel", rf"{MAIN};{kind}_caller;{kind}_kernel[^;]*{KERNEL}*")


def test_a_stack_that_may_have_skipped_a_caller_is_marked(nasm):
    check(nasm, r"tangled_kernel", r"\[truncated\];.*")


def test_a_fiber_is_whole_from_its_entry(d):
    check(steady(d, [workload("stack_native"), "fiber", "0.1"], "fiber"), r";spin$", "fiber_main;own;spin")
    check(steady(d, [workload("stack_boost"), "0.1"], "stack_boost", judged="spin"), r";spin$", "fiber_main;spin")


def test_the_growth_of_a_goroutines_stack_is_under_the_code_that_needed_it(d):
    stacks = steady(d, [workload("stack_go"), "500ms", "grow"], "stack_go")
    check(stacks, r"runtime\.copystack", r"runtime\.goexit;.*;runtime\.morestack;.*", least=50)
    assert matching(stacks, r";main\.grower(;main\.recurse)+;runtime\.morestack;runtime\.newstack").total() > 50


def test_text_that_was_moved_to_anonymous_memory_keeps_its_names_and_stacks(d):
    check(steady(d, [workload("stack_native_huge"), "huge", "0.1"], "huge"), r";spin$", rf"{MAIN};huge;moved;spin")


@pytest.mark.wide
def test_node_on_large_pages_keeps_its_names_and_stacks(d):
    script = "require('fs').writeFileSync(1, require('fs').readFileSync('/proc/self/maps'))"
    argv = [require("node"), "--use-largepages=on", "-e"]
    if not re.search(r"/node\S*\n\S+ r-xp 0+ 00:00 0 ", run([*argv, script]).stdout):
        pytest.skip("this node, or this kernel's setting for huge pages, leaves the text where it is")
    busy = "const o = Array(9999).fill({a: 1.5}); for (let i = 0; i < 60; i++) JSON.parse(JSON.stringify(o))"
    wait_until(lambda: (stacks := profile(d, [*argv, busy])["node"]) and
               matching(stacks, r"^_start;.*node::Start;.*(parse|stringify|Json)").total() > stacks.total() / 2, timeout=30)


DEBUG_FRAME_PLACES = {
    "zstd": "objcopy --compress-debug-sections=zstd program",
    "zdebug": "objcopy --compress-debug-sections=zlib-gnu program",
    "split": "objcopy --only-keep-debug --compress-debug-sections=zstd program program.debug\n"
             "strip program; objcopy --add-gnu-debuglink=program.debug program",
    "mini": "objcopy --only-keep-debug program mini; xz mini\n"
            "strip program; objcopy --add-section .gnu_debugdata=mini.xz program",
}


@pytest.fixture(scope="module")
def opaque(tmp_path_factory):
    """A program with only .debug_frame, and a function that moves its stack pointer by a register."""
    folder = tmp_path_factory.mktemp("opaque")
    (folder / "opaque.s").write_text(
        ".cfi_sections .debug_frame\n.globl __wrap_qsort\n.type __wrap_qsort, @function\n"
        "__wrap_qsort:\n.cfi_startproc\nmov $24, %eax\nsub %rax, %rsp\n.cfi_def_cfa_offset 32\n"
        "call spin\nmov $24, %eax\nadd %rax, %rsp\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n"
        '.size __wrap_qsort, . - __wrap_qsort\n.section .note.GNU-stack,"",@progbits\n')
    run(["gcc", "-O2", "-g", "-D_GNU_SOURCE", "-fno-asynchronous-unwind-tables", "-Wl,--wrap=qsort",
         "tests/workloads/stack_native.c", folder / "opaque.s", "-o", folder / "program"])
    return folder / "program"


@pytest.mark.parametrize("place", [pytest.param(place, marks=[pytest.mark.wide] * (place != "split")) for place in DEBUG_FRAME_PLACES])
def test_debug_frame_is_found_wherever_it_is_kept(d, opaque, tmp_path, place):
    program = shutil.copy(opaque, tmp_path)
    run(DEBUG_FRAME_PLACES[place], cwd=tmp_path)
    check(steady(d, [program, "sort", "0.1"], "sort"), r";spin$", rf"{MAIN};sort;__wrap_qsort;spin")
