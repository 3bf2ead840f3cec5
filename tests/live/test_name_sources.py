"""Names come from wherever a file keeps them, and a function is one row however it was written."""

import os
import struct

import pytest
from harness import BUILD, require, run
from live.names import CONFIG, FLAGS, assert_mostly, compile_program, problems, samples, spinner

SECONDS = "0.1"


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(*FLAGS, config=CONFIG)


def own_samples(d, program):
    return samples(d, "--dso", program.name)


@pytest.mark.parametrize("compression", ["none", pytest.param("zlib", marks=pytest.mark.wide), "zstd"])
def test_a_file_with_dwarf_and_no_symbol_table_is_named(d, tmp_path, compression):
    program = spinner(tmp_path / f"dwarf-{compression}", "only_in_dwarf", "-g")
    run(["objcopy", "--strip-all", "--keep-section=.debug_*", f"--compress-debug-sections={compression}", program])
    sections = run(["readelf", "-SW", program]).stdout
    assert ".debug_info" in sections and ".symtab" not in sections
    d.run([program, SECONDS])
    assert_mostly(own_samples(d, program), "only_in_dwarf")


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_exported_functions_are_named_without_section_headers(d, tmp_path, style):
    functions = [f"exported_{i}" for i in range(6)]
    source = "".join(f"void {name}(void) {{ for (volatile int i = 0; i < 24000000; i++) ; }}\n" for name in functions)
    program = compile_program(tmp_path / f"bare-{style}", f"{source}int main(void) {{ {'(); '.join(functions)}(); }}",
                              "-O0", "-rdynamic", f"-Wl,--hash-style={style}")
    image = bytearray(program.read_bytes())
    struct.pack_into("<Q", image, 0x28, 0)  # e_shoff
    struct.pack_into("<HH", image, 0x3c, 0, 0)  # e_shnum and e_shstrndx
    program.write_bytes(image)
    d.run([program])
    assert set(own_samples(d, program)) >= set(functions)


NASM = """global spin
section .text
spin:
.outer: mov ecx, 1000
.inner: dec ecx
        jnz .inner
        mov ecx, 1000
.again: dec ecx
        jnz .again
        dec rdi
        jnz .outer
        ret
helper: ret
section .note.GNU-stack noalloc noexec nowrite progbits
"""


def test_a_nasm_function_with_no_size_and_local_labels_is_one_row(d, tmp_path):
    (tmp_path / "spin.asm").write_text(NASM)
    run([require("nasm"), "-f", "elf64", tmp_path / "spin.asm"])
    program = compile_program(tmp_path / "assembled", "void spin(long); int main(void) { spin(200000); }",
                              tmp_path / "spin.o")
    assert "spin.inner" in run(["nm", program]).stdout
    d.run([program])
    counts = own_samples(d, program)
    assert_mostly(counts, "spin")
    assert not any(symbol.startswith("spin.") for symbol in counts)


def test_a_function_whose_local_symbol_was_discarded_is_one_row(d, tmp_path):
    program = spinner(tmp_path / "discarded", "hidden")
    run(["strip", "--discard-all", program])
    d.run([program, SECONDS])
    [(symbol, _)] = own_samples(d, program).most_common(1)
    assert symbol.startswith("[discarded+0x")
    assert own_samples(d, program)[symbol] >= 0.95 * own_samples(d, program).total()


CGO = """package main
/*
__attribute__((noinline)) static void spin(void) { for (volatile long i = 0; i < 100000000; i++) ; }
*/
import "C"
func main() { C.spin() }
"""


@pytest.mark.wide  # It compiles Go's runtime anew.
def test_the_hot_c_loop_of_a_stripped_cgo_program_is_one_row_marked_stripped(d, tmp_path):
    (tmp_path / "main.go").write_text(CGO)
    program = tmp_path / "with-cgo"
    run([require("go"), "build", "-buildmode=pie", "-ldflags=-s -w", "-o", program, "main.go"], cwd=tmp_path,
        env={"GOCACHE": os.environ.get("GOCACHE", BUILD / "go-cache"), "CC": "gcc"}, timeout=150)
    d.run([program])
    counts = own_samples(d, program)
    [(symbol, count)] = counts.most_common(1)
    assert symbol.startswith("[with-cgo+0x") and count >= 0.9 * counts.total(), counts
    assert problems(d)["with-cgo"] == "stripped"
    assert "runtime.asmcgocall" in d.ctl("dump", "--dso", "with-cgo").stdout


RUST = """
#[inline(always)]
fn spin() { let mut n = 0u64; for i in 0..40_000_000 { unsafe { std::ptr::write_volatile(&mut n, i) } } }
#[inline(never)] fn größe() { spin(); std::hint::black_box(1); }
#[inline(never)] fn wide<const N: u128>() { spin(); std::hint::black_box(N); }
fn main() { größe(); wide::<{ u128::MAX - 1 }>() }
"""


@pytest.mark.parametrize(("flags", "wide"), [([], "wide"), (["-Csymbol-mangling-version=v0"], f"wide::<{2**128 - 2}>")],
                         ids=["usual", "v0"])
def test_rust_names_are_as_rustc_writes_them(d, tmp_path, flags, wide):
    name = f"crate{len(flags)}"
    (tmp_path / f"{name}.rs").write_text(RUST)
    run([require("rustc"), "-O", *flags, f"{name}.rs"], cwd=tmp_path)
    d.run([tmp_path / name])
    symbols = set(own_samples(d, tmp_path / name))
    assert f"{name}::größe" in symbols and any(it.startswith(f"{name}::{wide}") for it in symbols), symbols
