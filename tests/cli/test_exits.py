"""The finder of a function's exits, against objdump, on every function of large real programs."""

import bisect
import os
import re
import shutil
from typing import NamedTuple

import pytest

from harness import require, run, tool

ENTRY, EXIT, RESTART, CONDITIONAL, INDIRECT = 1, 2, 4, 8, 16
EM_AARCH64 = 183
PREFIXES = re.compile(r"^((bnd|repz|notrack|data16|cs|ds) +)+")


class Syntax(NamedTuple):
    """How a disassembler writes one instruction set. All but the first two are patterns."""

    objdump: str
    flags: str
    direct_jump: str
    conditional: str
    indirect: str
    leaves: str
    ends_path: str
    hides_entries: str


X86 = Syntax("objdump", "-dw", r"(?:j\w+|loop\w*|xbegin) +(?:0x)?([0-9a-f]+)\b", "j[^m]", r"jmp +\*",
             r"ret|jmp +\*\S*\(%rip\)", r"ret|jmp|ud\d|hlt|int3", r"call|jmp +\*%")
ARM64 = Syntax("llvm-objdump", "-dz", r"(?:b|b\.\w+|[ct]bn?z)\s.*?0x([0-9a-f]+)(?: <|$)", r"b\.|[ct]bn?z",
               r"br\s|ret\s+x", r"ret(a[ab])?$", r"ret|br?\s|udf|brk|hlt", r"bl|br\s|svc")
RUST = """
fn main() {
    let words: std::collections::BTreeMap<_, _> = std::env::args().zip(0..).collect();
    std::thread::spawn(move || println!("{:?} {}", words, 1.5f64)).join().unwrap();
}
"""


def library(name, *flags):
    return lambda _: run([require("g++"), *flags, f"-print-file-name={name}"]).stdout.strip()


def arm64_library(name):
    def find(_):
        path = f"/usr/aarch64-linux-gnu/lib/{name}"
        if not os.path.exists(path):
            pytest.skip(f"{path} is missing; install libstdc++6-arm64-cross")
        return path
    return find


def go_program(_):
    return os.path.join(run([require("go"), "env", "GOROOT"]).stdout.strip(), "bin/gofmt")


def rust_program(folder):
    (folder / "main.rs").write_text(RUST)
    run([require("rustc"), "-O", "main.rs"], cwd=folder)
    return folder / "main"


class Listing:
    """What objdump makes of a file, and the exits that follow from that."""

    def __init__(self, path, functions):
        self.text, self.plt = {}, set()
        with open(path, "rb") as file:
            self.syntax = ARM64 if file.read(20)[18] == EM_AARCH64 else X86
        in_plt = False
        listed = run([require(self.syntax.objdump), self.syntax.flags, "--no-show-raw-insn", path]).stdout
        for line in listed.splitlines():
            if line.startswith("Disassembly of section"):
                in_plt = "plt" in line
            elif match := re.match(r" *([0-9a-f]+): *\t(.*)", line):
                self.text[int(match[1], 16)] = PREFIXES.sub("", match[2])
                if in_plt:
                    self.plt.add(int(match[1], 16))
        self.addresses = sorted(self.text)
        self.following = dict(zip(self.addresses, self.addresses[1:]))
        self.ends = {start + size for start, size in functions}
        self.dead_ends = self.ends - {start for start, _ in functions}

    def target(self, address):
        match = re.match(self.syntax.direct_jump, self.text[address])
        return int(match[1], 16) if match else None

    def leaves(self, address):
        return bool(re.match(self.syntax.leaves, self.text[address])
                    or self.target(address) in self.plt)

    def reached_from(self, entry):
        """Follows direct jumps, through cold parts and tail calls."""
        seen, open_ends = set(), [entry]
        while open_ends:
            address = open_ends.pop()
            if address in seen or address not in self.text or address in self.plt:
                continue
            seen.add(address)
            if self.target(address) and self.target(address) not in self.dead_ends:
                open_ends.append(self.target(address))
            following = self.following.get(address)
            if not re.match(self.syntax.ends_path, self.text[address]) and following not in self.ends:
                open_ends.append(following)
        return seen

    def hides_entries(self, addresses):
        return any(re.match(self.syntax.hides_entries, self.text[address]) for address in addresses)

    def exits(self, start, size):
        """With a switch or a handler of exceptions that can be reached, any of a function's code may run."""
        first, last = (bisect.bisect_left(self.addresses, at) for at in (start, start + size))
        own, may_run = self.addresses[first:last], self.reached_from(start)
        if self.hides_entries(own) and self.hides_entries(may_run):
            may_run.update(own)
        return {address for address in may_run if self.leaves(address)}

    def agrees_with(self, address, flags, entry):
        if address not in self.text:
            return False
        text = self.text[address]
        if bool(flags & CONDITIONAL) != bool(flags & (EXIT | RESTART) and re.match(self.syntax.conditional, text)):
            return False
        if flags & INDIRECT:
            return bool(re.match(self.syntax.indirect, text))
        if flags & RESTART:
            return 0 <= self.target(address) - entry < 32
        return bool(flags & EXIT) == (self.leaves(address) or bool(re.match(r"jmp +\*%[fg]s", text)))


@pytest.mark.parametrize("program, most_refused", [
    pytest.param(library("libc.so.6"), 0.03, id="libc"),
    pytest.param(library("libstdc++.so.6"), 0.01, id="libstdc++"),
    pytest.param(go_program, 0.01, id="go"),
    pytest.param(rust_program, 0.03, id="rust"),
    pytest.param(library("libc.so.6", "-m32"), 0.03, id="libc-32-bit", marks=pytest.mark.wide),
    pytest.param(arm64_library("libc.so.6"), 0.03, id="arm64-libc", marks=pytest.mark.wide),
    pytest.param(arm64_library("libstdc++.so.6"), 0.01, id="arm64-libstdc++", marks=pytest.mark.wide),
])
def test_every_exit_agrees_with_objdump(tmp_path, program, most_refused):
    path = shutil.copy(program(tmp_path), tmp_path / "subject")
    accepted, refused = {}, {}
    for line in run([tool("find_exits"), path]).stdout.splitlines():
        start, size, *rest = line.split()
        function = (int(start, 16), int(size, 16))
        if rest[0] == "refused":
            refused[function] = rest[1:]
        else:
            accepted[function] = dict([int(n, 16) for n in site.split(":")] for site in rest)
    listing = Listing(path, [*accepted, *refused])

    disagreeing = {}
    for (start, size), sites in accepted.items():
        if start in listing.plt:
            continue
        wrong = {at for at, flags in sites.items() if not listing.agrees_with(at, flags, start)}
        wrong |= listing.exits(start, size) - set(sites)
        if wrong or sum(flags & ENTRY for flags in sites.values()) != 1:
            disagreeing[hex(start)] = {hex(at): listing.text.get(at) for at in wrong}
    print(f"{len(accepted)} accepted, {len(refused)} refused, {len(disagreeing)} disagreeing")
    assert not disagreeing
    assert len(accepted) > 400 and len(refused) < most_refused * len(accepted)
