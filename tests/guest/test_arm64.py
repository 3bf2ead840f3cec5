"""The main job on arm64, cross-compiled and emulated. The tests of one kernel share a boot and a daemon."""
import contextlib
import json
import re
from collections import Counter

import pytest
from harness import TOP, require, run, wait_until
from harness.arm64 import Arm64Guest, guest  # noqa: F401
from live.blocking import CASES, assert_leads
from live.growing import kept, row_of
from live.stacks import LIBC, MAIN, SHAPES, check_shape, complete_share, finished_later, folded, matching, shape_command
from live.waiting import PLANTED, by_thread, main_wait

# Emulation makes profd look dear, and a higher rate would leave the guest no time but for sampling.
CONFIG = "budget = 0\n[runtimes]\nenabled = no\n[symbols]\ntimeout = 5m\n[cpu]\nfrequency = 49\n[latency]\ndefaults = no\n"
ALL_SHAPES = {**SHAPES, "generated": (r";spin$", rf"{MAIN};generated(;({LIBC}|qsort\w*))+;\[jit[^;]*;inner;spin")}
PATIENCE = {"timeout": 300, "interval": 1}

pytestmark = pytest.mark.timeout(1200)
wide = pytest.mark.wide


@pytest.fixture(scope="module", params=[pytest.param(kernel, marks=wide) for kernel in ("6.12", "6.1", "16k")])
def booted(request):
    with contextlib.closing(Arm64Guest(request.param)) as guest:
        guest.start_profd(CONFIG)
        yield guest
        guest.finish_test()


def stacks_of(guest, *commands):
    """{comm: stacks} of the commands, which run one after another."""
    pids = guest.sh("".join(f"{' '.join(command)} & echo $!; wait $!\n" for command in commands)).stdout.split()
    return folded(guest, "--pid", ",".join(pids))


def warm(guest, *commands):
    """Runs the commands until their tables are loaded, and gives their stacks then."""
    def once():
        before = finished_later(guest)
        found = stacks_of(guest, *commands)
        whole = len(found) >= len(commands) and min(map(complete_share, found.values())) > 0.97
        return whole and finished_later(guest) == before and found
    return wait_until(once, **PATIENCE)


def check_split(guest, program):
    # Even the last of these runs may begin before its tables are loaded, so it does not count.
    wait_until(lambda: (found := stacks_of(guest, shape_command(program, "split", 0.5)).get("split"))
               and complete_share(found) > 0.5, **PATIENCE)
    stacks = Counter()
    while matching(stacks, "(three_quarters|one_quarter)$").total() < 150:
        stacks += stacks_of(guest, shape_command(program, "split", 4))["split"]
        assert complete_share(stacks) > 0.97, stacks.most_common(5)
    much, little = (matching(stacks, rf"^{MAIN};split;{name}$").total() for name in ("three_quarters", "one_quarter"))
    assert much + little == matching(stacks, "(three_quarters|one_quarter)$").total(), stacks.most_common(5)
    assert much / (much + little) == pytest.approx(0.75, abs=0.15)


def test_a_planted_split_has_whole_stacks_and_each_collector_runs(guest):
    assert {entry["state"] for entry in guest.json("status")["collectors"]} == {"running"}, guest.ctl("status").stdout
    assert "paca" in guest.sh("cat /proc/cpuinfo").stdout, "return addresses are not signed"
    page_size = guest.sh("grep -m1 KernelPageSize /proc/self/smaps").stdout.split()[1]
    assert page_size == ("16" if guest.kernel == "16k" else "4")
    check_split(guest, guest.workload("stack_shapes_signed"))
    findings = guest.json("doctor")["findings"]
    assert [entry["level"] for entry in findings if entry["check"] == "PMU"] == ["ok"]
    assert any("32-bit" in entry["finding"] for entry in findings)


@pytest.mark.parametrize("build, chosen", [
    ("signed", "loader vdso realigned large no_row signal thread garbage generated syscall"),
    pytest.param("bare", "plain realigned large altstack thread fault copy", marks=wide),
], ids=["described", "undescribed"])
def test_each_kind_of_code_is_unwound(guest, build, chosen):
    program = guest.workload(f"stack_shapes_{build}")
    warm(guest, *(shape_command(program, shape, 0.5) for shape in ("loader", "vdso")))
    stacks = stacks_of(guest, *(shape_command(program, shape, 0.5) for shape in chosen.split()))
    for shape in chosen.split():
        check_shape(stacks[shape], shape, least=3, shapes=ALL_SHAPES)


def test_waits_have_their_causes_and_whole_stacks(guest):
    kinds = ["mutex", "pipe", "flock"]
    guest.sh(f"cd /tmp; {guest.workload('waiter')} {' '.join(kinds)} >/dev/null &")

    def seen():
        threads = by_thread(guest.json("waits", "--by", "thread,lock", "-n", "0", "--all", "--comm", "waiter"))
        stacks = {kind: main_wait(threads, kind) for kind in kinds}
        return all(stack and "[truncated]" not in stack["frames"] for stack in stacks.values()) and stacks

    stacks = wait_until(seen, **PATIENCE)
    for kind, stack in stacks.items():
        assert (stack["cause"], stack["type"]) == PLANTED[kind] and f"wait_{kind}" in stack["frames"], stack
    assert stacks["mutex"]["lock"].endswith(":planted_mutex")
    # Its main thread is in pause(), for which arm64 has no system call.
    assert "signal" in {row["cause"] for row in guest.json("waits", "--all", "--comm", "waiter")["rows"]}


@pytest.mark.parametrize("name", ["mutex never released", pytest.param("queue of waiters", marks=wide),
                                  pytest.param("full pipe", marks=wide)])
def test_the_planted_blocker_leads(guest, name):
    case = CASES[name]
    pid = guest.sh(f"HOLDER={case.holder} {guest.workload('blocked')} {case.arguments} >/dev/null & echo $!").stdout.strip()

    def blockers(*window):
        return guest.json("blockers", "--under", pid, "--thread", "victim", *window)

    wait_until(lambda: any("planted" in stack["frames"] for row in blockers()["rows"] for stack in row["stacks"]), **PATIENCE)
    since = guest.json("waits")["until"]
    guest.sh("sleep 3")
    assert_leads(blockers("--since", since), case.link, queue=True)


def test_a_system_call_and_a_kernel_function_are_counted_exactly(guest):
    """Debian's 6.1 has no fentry on arm64, so there a kprobe does it."""
    for probe in ("syscall:getppid", "func:__arm64_sys_getppid"):
        guest.ctl("probe", "add", probe, "--name", probe.partition(":")[0], timeout=600)
    pid = guest.sh(f"echo $$; exec {guest.workload('events')} calls 80").stdout.split()[0]
    for name in ("syscall", "func"):
        assert guest.json("latency", name, "--pid", pid, "--comm", "events")["count"] == 80
        guest.ctl("probe", "remove", name)


def test_accounts_agree_with_wait4(guest):
    truths = map(json.loads, guest.sh([guest.workload("family"), "known", "/tmp"]).stdout.splitlines())
    guest.sh("sleep 1")  # An emulated kernel is slow to free a task.
    rows = {row["pid"]: row for row in guest.json("ps", "--limit", "0")["rows"]}
    for truth in truths:
        for key in ("comm", "minor_faults", "peak_rss_bytes"):
            assert rows[truth["pid"]][key] == truth[key], (key, truth, rows[truth["pid"]])


def test_kept_memory_has_its_stack(guest):
    guest.sh("rm -f /tmp/commands; mkfifo /tmp/commands")
    pid = guest.sh(f"{guest.workload('grower')} <>/tmp/commands >/tmp/answers & echo $!").stdout.strip()

    def ask(command):
        guest.sh(f": >/tmp/answers; echo {command} >/tmp/commands; until [ -s /tmp/answers ]; do sleep 0.1; done")

    wait_until(lambda: ask("malloc 4") or kept(row_of(guest, pid), "main", "keep_malloc"), **PATIENCE)
    ask("mmap 120")
    assert kept(row_of(guest, pid), "main", "keep_mmap") == pytest.approx(120, rel=0.3)


def test_a_snapshot_reads_the_same_on_the_other_architecture(guest, daemon, profctl, workload, public_tmp):
    d = daemon()
    wait_until(lambda: d.run([workload("stack_shapes"), "split", "0.2"]) and d.json("top")["samples"] > 10)
    d.ctl("snapshot", "-o", public_tmp / "x86.profd")
    guest.put(public_tmp / "x86.profd", "/tmp/x86.profd")
    guest.sh([guest.workload("stack_shapes_signed"), "split", "0.5"])
    guest.ctl("snapshot", "-o", "/tmp/arm64.profd")
    (public_tmp / "arm64.profd").write_bytes(guest.get("/tmp/arm64.profd"))
    for name in ("x86.profd", "arm64.profd"):
        here = profctl("--file", public_tmp / name, "dump").stdout
        assert ";three_quarters " in here
        assert sorted(guest.ctl("--file", f"/tmp/{name}", "dump").stdout.splitlines()) == sorted(here.splitlines())


@wide
def test_a_stripped_go_program_is_whole(guest, tmp_path):
    run([require("go"), "build", "-ldflags=-s -w", "-o", tmp_path / "stack_go", TOP / "tests/workloads/stack_go.go"],
        env={"GOARCH": "arm64", "CGO_ENABLED": "0", "GOCACHE": TOP / "build-arm64/go-cache"}, timeout=900)
    program, root = guest.put(tmp_path / "stack_go"), "runtime.goexit;runtime.main;main.main"
    stacks = warm(guest, [program, "4s"])["stack_go"]
    assert set(matching(stacks, "main.leaf$")) == {f"{root};main.middle;main.leaf"}
    in_vdso = matching(stacks, "main.clock;.*(walltime|nanotime1)")
    assert in_vdso and all(stack.startswith(f"{root};main.clock;time.") for stack in in_vdso)
    assert not matching(stacks, "^runtime.systemstack")
    growing = matching(stacks_of(guest, [program, "2s", "grow"])["stack_go"], "runtime.copystack")
    assert matching(growing, r"^runtime.goexit;.*main.grower(;main.recurse)+;runtime.morestack").total() > growing.total() / 2


def test_the_cycle_counter_samples_as_an_event_and_as_the_clock(guest):
    program = guest.workload("stack_shapes_signed")
    warm(guest, shape_command(program, "plain", 0.3))
    since = guest.json("top")["until"]
    guest.ctl("run", "-q", "-e", "cycles", "-F", "49", program, "split", "2")
    query = "top", "--signal", "event", "--label", "event=cycles", "--since", since
    assert [row["symbol"] for row in guest.json(*query, "--user")["rows"][:2]] == ["three_quarters", "one_quarter"]
    assert guest.json(*query)["total_events"] == pytest.approx(2e9, rel=0.5)  # QEMU counts at 1 GHz.

    guest.reload_profd(CONFIG.replace("[cpu]\n", "[cpu]\nevent = cycles\n"))
    wait_until(lambda: re.search(r"\bcycles\b", guest.ctl("status").stdout), **PATIENCE)
    check_split(guest, program)
    pid = guest.sh(f"echo $$; exec {program} split 2").stdout.strip()
    assert guest.json("top", "--pid", pid)["total_ns"] == pytest.approx(2e9, rel=0.5)
    guest.reload_profd(CONFIG)
