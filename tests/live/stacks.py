"""Reading folded stacks, and what each shape of tests/workloads/stack_shapes.c must look like."""
import random
import re
from collections import Counter

from harness import require, run, tool, wait_until

NO_RUNTIMES = "[runtimes]\nenabled = no\n"
FAST = ("budget = 0\n[cpu]\nfrequency = 999\n[waits]\nenabled = no\n[locks]\nenabled = no\n[latency]\ndefaults = no\n" +
        NO_RUNTIMES)

# The C library's own frames have no names unless its debug file is installed.
LIBC = r"(?:\[libc[^;]*|_*libc_[^;]*|start_thread|_*clone3?|_*restore_rt|__kernel_rt_sigreturn|[^;]*pthread_kill[^;]*|g?signal|raise)"
MAIN = rf"_start;{LIBC};{LIBC};main"
KERNEL = r"(?:;[^;]*_\[k\])"

# For each shape: which samples to judge, and the whole stack that each of them must have.
SHAPES = {
    "plain": (r";spin$", rf"{MAIN};outer;inner;spin"),
    "realigned": (r";spin$", rf"{MAIN};realigned;realigned_frame;inner;spin"),
    "large": (r";spin$", rf"{MAIN};large;inner;spin"),
    "no_row": (r";spin$", rf"{MAIN};no_row;with_frame_pointer;inner;spin"),
    "signal": (r";spin$", rf"{MAIN};interrupted(;{LIBC}){{3}};handler;inner;spin"),
    "altstack": (r";spin$", rf"{MAIN};interrupted(;{LIBC}){{3}};handler;inner;spin"),
    "thread": (r";spin$", rf"{LIBC};{LIBC};thread_main;outer;inner;spin"),
    "garbage": (r";spin$", r"\[truncated\];with_garbage;inner;spin"),
    "plt": (r"getconcurrency@plt$", rf"{MAIN};plt;pthread_getconcurrency@plt"),
    "loader": (r"(_dl_|\[ld-linux)[^;]*$", rf"{MAIN};[^\[].*"),
    "vdso": (r";vdso;.*(__(vdso|kernel)_[^;]*|\[vdso[^;]*)$", rf"{MAIN};vdso;(seconds;)?_*clock_gettime;.*"),
    "copy": (r"(;\[libc|memmove|memcpy)[^;]*(?<!_\[k\])$", rf"{MAIN};copy;[^;]+"),
    "syscall": (r";syscall;.*_\[k\]$", rf"{MAIN};system_call;syscall{KERNEL}+"),
    "fault": (r"exc_page_fault|do_mem_abort", rf"{MAIN};fault{KERNEL}+"),
}


def shape_command(program, shape, seconds):
    return ["env", *(["LD_BIND_NOT=1"] if shape == "loader" else []), str(program), shape, str(seconds)]


def x264_command(directory, frames):
    """Encodes noise, mostly in assembly that has no unwind information."""
    (directory / "noise.yuv").write_bytes(random.Random(1).randbytes(320 * 240 * 3 // 2 * frames))
    return [require("x264"), "--quiet", "--threads=1", "--input-res=320x240", "--preset=slow", "-o", "/dev/null",
            directory / "noise.yuv"]


def folded(ctl, *filters):
    """{comm: Counter of stacks}, from something with a ctl() that runs profctl."""
    stacks = {}
    for line in ctl.ctl("dump", *filters).stdout.splitlines():
        frames, weight = line.rsplit(" ", 1)
        comm, _, stack = frames.partition(";")
        stacks.setdefault(comm, Counter())[stack] += int(weight)
    return stacks


def matching(stacks, pattern):
    return Counter({stack: count for stack, count in stacks.items() if re.search(pattern, stack)})


def complete_share(stacks):
    return 1 - matching(stacks, r"^\[truncated\]").total() / stacks.total()


def profile(d, argv):
    """The stacks of one run of a program."""
    process = d.spawn(argv)
    assert process.wait(120) == 0
    return folded(d, "--pid", process.pid)


def finished_later(d):
    """How many stacks are whole although their sample came before a table."""
    return collector(d.json("status"), "stacks")["finished_later"]


def warm(d, argv, comm, judged=""):
    """Runs a program until its stacks are whole, and gives those of that run. Its first few may lack a table."""
    def once():
        before = finished_later(d)
        stacks = profile(d, argv).get(comm)
        whole = stacks and complete_share(matching(stacks, judged) or stacks) > 0.97
        return stacks if whole and finished_later(d) == before else None
    return wait_until(once, timeout=30)


def steady(d, argv, comm, judged=""):
    """The stacks of a run in which no table is still to come."""
    warm(d, argv, comm, judged)
    return profile(d, argv)[comm]


def check_shape(stacks, shape, least=10, shapes=SHAPES):
    judged, expected = shapes[shape]
    found = matching(stacks, judged)
    wrong = found - matching(found, rf"^{expected}$")
    assert found.total() >= least, (shape, stacks.most_common(5))
    # The loop that reads the clock, between rounds, is sampled now and then too.
    wrong -= matching(wrong, rf"^{MAIN};(seconds;)?_*clock_gettime")
    assert not wrong, (shape, wrong.most_common(5))
    if shape != "garbage":
        assert complete_share(stacks) > 0.97, (shape, matching(stacks, "truncated").most_common(5))


def check_first_samples(stacks, shape):
    """Those that came before the program's table may be cut short, but not wrong. Counts the whole ones."""
    judged, expected = SHAPES[shape]
    whole = matching(stacks - matching(stacks, r"^\[truncated\]"), judged)
    assert whole == matching(whole, rf"^{expected}$"), (shape, whole)
    return whole.total()


def collector(status, name):
    return next(entry for entry in status["collectors"] if entry["name"] == name)


def check_probe_frames(frames, caller, innermost):
    """A stack that a probe took in the kernel, under `caller` in stack_shapes."""
    assert re.match(rf"{MAIN};{caller};", ";".join(frames)), frames
    assert innermost in frames[-1] and frames[-1] != frames[-2], frames


DESCRIBED_FILES = ["libc.so.6", "libstdc++.so.6", "libcrypto.so.3", "python3", "cc1"]


def compare_derived(name):
    """How many of a file's instructions have each verdict when its own rows are hidden, and the wrong runs."""
    path = "/usr/bin/python3" if name == "python3" else run([require("g++"), f"-print-file-name={name}"]).stdout.strip()
    lines = [line.split() for line in run([tool("compare_derived"), path]).stdout.splitlines()]
    return {line[1]: int(line[2]) for line in lines if line[0] == "total"}, [line for line in lines if line[0] == "wrong"]
