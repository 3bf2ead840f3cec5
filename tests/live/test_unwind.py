"""Stacks of programs without frame pointers: whole where they can be, and never invented."""
import re
import shutil
from collections import Counter

import pytest
from harness import require, run, wait_until, workload
from live.stacks import (FAST, MAIN, SHAPES, check_probe_frames, check_shape, collector, complete_share,
                         folded, matching, profile, shape_command, steady, warm)


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=FAST)


@pytest.fixture(scope="module", params=["gcc", "lld", "debug_frame"])
def shapes(request, d):
    program = workload(f"stack_shapes_{request.param}")
    warm(d, shape_command(program, "loader", 0.1), "loader")
    warm(d, shape_command(program, "vdso", 0.1), "vdso")
    pids = []
    for shape in SHAPES:
        pids.append((process := d.spawn(shape_command(program, shape, 0.15))).pid)
        assert process.wait(60) == 0
    return folded(d, "--pid", ",".join(map(str, pids)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.timing
def test_each_kind_of_code_is_unwound_exactly(shapes, shape):
    check_shape(shapes[shape], shape, least=3 if shape == "plt" else 10)


def test_a_stack_past_the_limit_keeps_its_inner_frames(d):
    program = workload("stack_shapes_gcc")
    whole = matching(steady(d, [program, "deep", "0.1", "150"], "deep"), ";spin$")
    assert whole and all(re.fullmatch(rf"{MAIN};deep(;recurse){{150}};inner;spin", s) for s in whole)
    cut = matching(profile(d, [program, "deep", "0.1", "1000"])["deep"], ";spin$")
    assert list(cut) == ["[truncated]" + ";recurse" * 190 + ";inner;spin"]
    assert "too deep" in d.ctl("status").stdout


@pytest.mark.timing
def test_exec_and_exit_invent_no_frames(d):
    """With addresses not randomised, the old program's registers point into the new one."""
    program = workload("stack_shapes_gcc")
    argv = ["setarch", "-R", program, "spawn", "0.15"]
    warm(d, shape_command(program, "loader", 0.1), "loader")
    child = d.cgroup.child("exec")
    child.run(argv)
    by_comm = folded(d, "--cgroup", child.name)
    stacks = sum((by_comm.get(comm, Counter()) for comm in ("spawn", "exe", "nothing")), Counter())
    in_exec = matching(stacks, r"execve_\[k\]")
    assert matching(in_exec, r"^entry_SYSCALL").total() > 10, "none after the old program was gone"
    assert not list(in_exec - matching(in_exec, rf"^(entry_SYSCALL|{MAIN};spawn;execl;)"))
    assert matching(stacks, r"^entry_SYSCALL.*do_exit_\[k\]")
    assert matching(stacks, rf"^{MAIN};spawn;_*(libc_)?vfork;")
    assert complete_share(stacks) > 0.95, matching(stacks, "truncated").most_common(8)


def test_a_program_that_was_already_running_is_unwound(daemon, cgroup):
    process = cgroup.spawn([workload("stack_shapes_gcc"), "plain", "60"])
    d = daemon(config=FAST, cgroup=cgroup)
    whole = rf"^{SHAPES['plain'][1]}$"
    stacks = wait_until(lambda: matching(s := folded(d).get("plain", {}), whole) and s, timeout=30)
    process.kill()
    # Until the tables came, what was known was kept.
    for stack in matching(stacks, ";spin$") - matching(stacks, whole):
        assert re.fullmatch(r"\[truncated\];([^;]+;main;outer;inner;)?spin", stack)


def test_a_32_bit_program_follows_its_frame_pointers(d):
    try:
        run([workload("stack_32")])
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    stacks = matching(profile(d, [workload("stack_32")])["stack_32"], "spin$")
    assert list(stacks) == ["_start;outer;spin"]


@pytest.mark.timing
def test_a_stripped_go_program_is_whole(d):
    stacks = steady(d, [workload("stack_go"), "700ms"], "stack_go")
    root = "runtime.goexit;runtime.main;main.main"
    in_leaf = matching(stacks, "main.leaf$")
    assert complete_share(in_leaf) > 0.97
    assert set(in_leaf) - {"[truncated];main.leaf"} == {f"{root};main.middle;main.leaf"}
    in_vdso = matching(stacks, "main.clock;.*vdso")
    assert in_vdso and all(stack.startswith(f"{root};main.clock;time.") for stack in in_vdso)
    # The runtime hands systemstack a closure, which is named after the function that it is in.
    switches = [found.groups() for stack in stacks.elements()
                if (found := re.search(r"([^;]+);runtime.systemstack;([^;]+)\.func\d+(?:;|$)", stack))]
    assert sum(caller == owner for caller, owner in switches) > len(switches) / 2, set(switches)


@pytest.mark.parametrize("algorithm", [["-evp", "aes-128-ctr"], ["rsa2048"]], ids=lambda a: a[-1])
def test_the_assembly_in_openssl_is_unwound(d, algorithm):
    argv = [require("openssl"), "speed", "-elapsed", "-seconds", "1", "-bytes", "16384", "-mr", *algorithm]
    stacks = warm(d, argv, "openssl")
    assert len({stack.split(";")[0] for stack in matching(stacks, r"libcrypto.*")} - {"[truncated]"}) <= 2


@pytest.mark.timing
def test_a_process_with_60000_mappings_that_keep_changing(d):
    program = workload("stack_shapes_gcc")
    warm(d, shape_command(program, "plain", 0.1), "plain")
    stacks = profile(d, [program, "mappings", "0.6", "60000"])["mappings"]
    assert matching(stacks, rf"^{SHAPES['plain'][1]}$").total() > 50
    assert matching(stacks, "unknown").total() <= stacks.total() / 100
    assert complete_share(stacks) > 0.97


@pytest.mark.sanitize
def test_a_reload_turns_tables_off_and_on(daemon):
    d = daemon(config=FAST)
    without, with_pointers = workload("stack_shapes_gcc"), workload("stack_shapes")
    warm(d, [without, "plain", "0.1"], "plain")
    d.reload(config=FAST + "[cpu]\nunwind = no\n")
    wait_until(lambda: collector(d.json("status"), "stacks")["table_bytes"] == 0)
    assert complete_share(matching(profile(d, [without, "plain", "0.1"])["plain"], "spin$")) == 0
    assert matching(profile(d, [with_pointers, "deep", "0.1", "3"])["deep"], ";main;deep(;recurse){3};")
    d.reload(config=FAST)
    warm(d, [without, "plain", "0.1"], "plain")


def test_copies_of_a_file_share_a_table(daemon, tmp_path):
    d = daemon(config=FAST)
    for name in "abc":
        warm(d, [shutil.copy(workload("stack_shapes_gcc"), tmp_path / name), "plain", "0.05"], "plain")
    # A table that is being loaded is counted a moment before its file.
    wait_until(lambda: (entry := collector(d.json("status"), "stacks"))["files"] - entry["tables"] == 2)


def many_functions(directory, name, count):
    """A program whose table takes about 17 bytes for each of `count` functions."""
    filler = directory / f"{name}.s"
    filler.write_text(f".rept {count}\n.cfi_startproc\n" + "push %rax\n.cfi_adjust_cfa_offset 8\n" * 3 +
                      'ret\n.cfi_endproc\n.endr\n.section .note.GNU-stack,"",@progbits\n')
    run(["gcc", "-O1", "-D_GNU_SOURCE", "-pthread", "tests/workloads/stack_shapes.c", filler, "-o", directory / name])
    return directory / name


@pytest.mark.timing
def test_tables_keep_to_their_limit_and_the_unused_one_goes(daemon, tmp_path):
    d = daemon("--interval", "1s", config="memory = 20M\n" + FAST)
    limit = collector(d.json("status"), "stacks")["table_limit_bytes"]
    first, second = (many_functions(tmp_path, f"p{i}", limit // 28 + i) for i in range(2))
    warm(d, [first, "plain", "0.1"], "plain")
    wait_until(lambda: (d.run([second, "plain", "0.1"]), d.run([first, "plain", "0.1"]),
                        "no room for table" in d.ctl("status").stdout)[-1])
    assert complete_share(profile(d, [first, "plain", "0.1"])["plain"]) > 0.97
    warm(d, [second, "plain", "0.3"], "plain")
    entry = collector(d.json("status"), "stacks")
    assert entry["evictions"] > 0 and limit / 2 < entry["table_bytes"] <= limit


@pytest.mark.timing
def test_probed_functions_do_not_hide_their_callers(daemon, tmp_path):
    """A uretprobe replaces the return address of each function that it watches."""
    program = shutil.copy(workload("stack_shapes_gcc"), tmp_path)
    d = daemon(config=FAST)
    warm(d, [program, "plain", "0.1"], "plain")
    for function in ("inner", "recurse"):
        d.ctl("probe", "add", f"func:{program}:{function}")
    stacks = profile(d, [program, "deep", "0.4", "20"])["deep"]
    assert [stack.count("recurse") for stack in matching(stacks, "spin$")] == [20]
    assert complete_share(stacks) > 0.97, list(matching(stacks, "truncated"))
    assert not list(matching(stacks, "jit|uprobes"))
    slowest = [";".join(call["frames"]) for call in d.json("latency", "inner", "--slowest")["slowest"]]
    assert slowest and all(re.fullmatch(rf"{MAIN};deep(;recurse){{20}};inner", s) for s in slowest), slowest


def test_the_stack_of_a_tracepoint_has_no_frames_of_the_tracing(daemon):
    program = workload("stack_shapes_gcc")
    d = daemon(config=FAST)
    warm(d, [program, "plain", "0.1"], "plain")
    d.ctl("probe", "add", "count:signal:signal_generate")
    d.run([program, "signal", "0.02"])
    check_probe_frames(d.json("latency", "signal_generate")["events"][0]["frames"], "interrupted", "send_signal_locked")
