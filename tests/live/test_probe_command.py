"""profctl probe: listing, changes that last and changes that end, and refusals."""

import os
import shutil
import time

import pytest

from harness import wait_until, workload
from live.probing import NO_DEFAULTS, PROBES_ONLY, calls, probes

PAIR = ["--enter", "syscalls:sys_enter_read", "--exit", "syscalls:sys_exit_write"]


@pytest.fixture(scope="module")
def shared(module_daemon):
    return module_daemon(config=NO_DEFAULTS + "probes = syscall:getppid\n")


@pytest.mark.parametrize("arguments, status, words", [
    (["syscall:fsnyc"], 1, "did you mean fsync"),
    (["workqueue_exectue"], 1, "did you mean workqueue_execute"),
    (["fsync"], 1, "syscall:fsync"),
    (["sched:sched_switch"], 1, "count:sched:sched_switch"),
    (["count:sched:sched_swich"], 1, "did you mean sched:sched_switch"),
    (["count:nowhere:*"], 1, "matches"),
    (["count:*:*"], 1, "too many probes"),
    (["func:no_such_function_anywhere"], 1, "no kernel function"),
    (["func:_raw_spin_lock"], 1, "unsafe"),
    (["func:htab_map_update_elem"], 1, "unsafe"),
    (["func:kmem_cache_free"], 1, "unsafe"),
    (["count:lock:contention_begin"], 1, "unsafe"),
    (["contention"], 1, "unsafe"),
    (["func:/no/such/file:main"], 1, "/no/such/file"),
    (["func:/etc/passwd:main"], 1, "/etc/passwd"),
    (["func:/bin/sh:no_such_function"], 1, "no_such_function"),
    (["syscall:read", "--name", "getppid"], 1, "taken by syscall:getppid"),
    (["syscall:getppid", "--name", "again"], 1, "already watched as 'getppid'"),
    (["--name", "x", *PAIR, "--key", "fdd"], 1, "has no field 'fdd'; it has __syscall_nr, fd"),
    (["--name", "x", *PAIR, "--field", "buf"], 2, "pointer"),
    (PAIR, 2, "--name"),
    (["--name", "x", "--enter", "sys_enter_read", "--exit", "a:b"], 2, "SUB:EVENT"),
    (["syscall:read", "--name", "a;b"], 2, "cannot name a probe"),
    (["syscall:read", "--name", "a\x1b[31m"], 2, "control character"),
    (["syscall:*", "--name", "x"], 2, "several"),
    (["syscall:read", "--save", "--for", "1m"], 2, "contradict"),
    (["syscall:read", "--for", "soon"], 2, "soon"),
    (["count:../../etc:passwd"], 2, "not a SPEC"),
    (["x" * 5000], 2, "at most"),
    ([], 2, "what to watch"),
], ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "")
def test_bad_input_is_refused_and_changes_nothing(shared, arguments, status, words):
    refusal = shared.ctl("probe", "add", *arguments, check=False)
    assert refusal.returncode == status and words in refusal.stderr
    assert refusal.stderr.count("\n") == 1
    assert {name: p["state"] for name, p in probes(shared).items()} == {"getppid": "watched"}


def test_a_reader_may_list_but_not_change(daemon):
    d = daemon(config="group = nogroup\n" + NO_DEFAULTS + "probes = syscall:getppid\n")
    assert "getppid" in d.ctl("probe", "list", user="nobody", groups=["nogroup"]).stdout
    for change in (["add", "syscall:read"], ["remove", "getppid"]):
        refusal = d.ctl("probe", *change, user="nobody", groups=["nogroup"], check=False)
        assert refusal.returncode == 1 and "root" in refusal.stderr
    assert list(probes(d)) == ["getppid"]


def test_list_shows_what_could_be_watched(shared):
    listed = {p["spec"]: p["state"] for p in shared.json("probe", "list", "*getp?id")["probes"]}
    assert listed["syscall:getppid"] == "watched" and listed["syscall:getpgid"] == "available"
    assert listed["count:syscalls:sys_enter_getppid"] == "available"
    assert "hooks every context switch" in shared.ctl("probe", "list").stdout
    assert "did you mean getppid" in shared.ctl("probe", "remove", "getpid", check=False).stderr


def test_a_relative_path_is_the_callers(shared):
    shared.ctl("probe", "add", "func:./calls:tick", cwd=os.path.dirname(workload("calls")))
    calls(shared, "function", 9)
    shared.ctl("probe", "remove", "tick")
    calls(shared, "function", 9)
    assert shared.json("latency", "tick")["count"] == 9


@pytest.mark.timing
def test_for_ends_a_change_by_itself(shared):
    began = time.monotonic_ns()
    shared.ctl("probe", "add", "syscall:fchdir", "--for", "1s")
    attaching_ns = time.monotonic_ns() - began
    shared.ctl("probe", "remove", "getppid", "--for", "1s")
    wait_until(lambda: list(probes(shared)) == ["getppid"])
    assert 0.98e9 - attaching_ns < shared.json("latency", "fchdir")["watched_ns"] < 5e9


def test_ids_of_removed_probes_come_back(shared):
    for _ in range(4):
        shared.ctl("probe", "add", "syscall:[a-fh-z]*")
        shared.ctl("probe", "remove", "syscall:[a-fh-z]*")
    shared.ctl("probe", "add", "syscall:fchdir", "--name", "last")
    calls(shared, "errors")
    shared.ctl("probe", "remove", "last")
    assert shared.json("latency", "last")["count"] == 11


@pytest.mark.sanitize
def test_saved_changes_outlive_a_restart_and_others_do_not(daemon):
    d = daemon(config=PROBES_ONLY + "skip = block_io *_sync_file\n")
    assert "mm_compaction" in probes(d) and "block_io" not in probes(d)
    d.ctl("probe", "add", "syscall:fchdir", "--name", "cd", "--save")
    d.ctl("probe", "add", "--name", "both", *PAIR, "--save")
    d.ctl("probe", "add", "syscall:getgid", "--save")
    d.ctl("probe", "remove", "getgid", "mm_compaction", "--save")
    d.ctl("probe", "add", "syscall:getppid")
    d.ctl("probe", "remove", "mm_vmscan_direct_reclaim", "both")
    d.restart()
    after = probes(d)
    assert {"cd", "both", "mm_vmscan_direct_reclaim"} <= set(after)
    assert not {"getgid", "mm_compaction", "getppid"} & set(after)
    assert (after["cd"]["state"], after["cd"]["source"]) == ("watched", "saved")


def test_what_cannot_start_waits_and_says_why(daemon, tmp_path):
    late = tmp_path / "late"
    config = NO_DEFAULTS + (
        "probes = count:sched:no_such_event syscall:getppid count:gfs2:*\n"
        f"probes = func:{late}:tick\n"
        "probes = odd=pair:syscalls:sys_enter_read:syscalls:sys_exit_write:fd no:such:form\n")
    d = daemon(config=config)
    listed = probes(d)
    assert [name for name, p in listed.items() if p["state"] == "watched"] == ["getppid"]
    assert "no tracepoint sched:no_such_event" in listed["no_such_event"]["reason"]
    assert "sys_exit_write has no field 'fd'" in listed["odd"]["reason"]
    assert "not a SPEC" in listed["no:such:form"]["reason"]
    if "count:gfs2:*" in listed:
        assert listed["count:gfs2:*"]["reason"] == "the module gfs2 is not loaded"
    assert "waiting" in d.ctl("probe", "add", "count:later:event", "--wait").stdout

    shutil.copy(workload("calls"), late)
    d.reload(config=config.replace("syscall:getppid", "syscall:fchdir"))
    wait_until(lambda: {name for name, p in probes(d).items()
                        if p["state"] == "watched"} == {"tick", "fchdir"})
    assert "event" in probes(d)


def test_tracefs_need_not_be_mounted(daemon):
    hide = ["unshare", "-m", "sh", "-c", 'umount -l /sys/kernel/tracing; exec "$@"', "sh"]
    d = daemon(config=NO_DEFAULTS + "probes = workqueue_execute\n", wrapper=hide)
    assert probes(d)["workqueue_execute"]["state"] == "watched"
    with open(f"/proc/{d.pid}/mounts") as mounts:
        assert " /sys/kernel/tracing " not in mounts.read()
