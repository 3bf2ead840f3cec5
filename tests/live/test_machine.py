"""The machine's figures against the kernel's own files, and events that a test's cgroup can stage."""

import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from harness import require, run, wait_until, workload

MB = 2**20
MEMBER = {"user": "nobody", "groups": ["users"]}
QUIET = "budget = off\ngroup = users\n" + "".join(f"[{name}]\nenabled = no\n" for name in ("locks", "latency"))


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon("--interval", "1s", config=QUIET)


def events(d, kind, *filters):
    return d.json("events", "--kind", kind, *filters)["rows"]


def crash(d, *argv):
    child = d.spawn(["prlimit", "--core=0", *argv])
    child.wait()
    return child


def figure(reply, group, device, name):
    return next((row for row in reply["series"] if (row["group"], row["device"], row["name"]) == (group, device, name)), None)


def total(reply, *which):
    return figure(reply, *which)["value"] * reply["observed_ns"] / 1e9


def loopback_bytes():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def forks():
    return int(Path("/proc/stat").read_text().split("processes ")[1].split()[0])


def test_traffic_and_forks_lie_between_what_was_planted_and_what_the_kernel_counted(d):
    before = loopback_bytes(), forks()
    since = d.json("machine")["until"]
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        with server.accept()[0] as peer:
            for _ in range(1024):
                client.sendall(bytes(32768))
                peer.recv(32768, socket.MSG_WAITALL)
    d.run("for i in $(seq 100); do (:); done")
    reply = d.json("machine", "--since", since)
    assert 32 * MB <= total(reply, "network", "lo", "sent") <= (loopback_bytes() - before[0]) * 1.001
    assert 100 <= total(reply, "cpu", "", "forks") <= forks() - before[1] + 1
    assert total(reply, "network", "", "tcp_sent") >= 1024
    assert reply["memory_total_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert "those of the whole machine" in d.ctl("machine").stdout
    states = sum(figure(reply, "cpu", "", name)["value"] for name in ("user", "nice", "system", "irq", "softirq"))
    assert states == pytest.approx(figure(reply, "cpu", "", "busy")["value"], abs=0.01)


@pytest.mark.wide
def test_cpu_and_memory_agree_with_sar(d):
    since = d.json("machine")["until"]
    spinner = d.spawn(["sh", "-c", "while :; do :; done"])
    lines = run([require("sar"), "-u", "ALL", "-r", "4", "1"], env={**os.environ, "LC_ALL": "C"}).stdout
    reply = d.json("machine", "--since", since)
    spinner.kill()
    tables = [block.splitlines() for block in lines.split("\n\n")[1:]]
    sar = {name: value for names, values in tables if not names.startswith("Average")
           for name, value in zip(names.split(), values.split())}
    # The two windows differ by the time that it takes to start each program.
    for ours, theirs in (("user", "%usr"), ("nice", "%nice"), ("system", "%sys"), ("iowait", "%iowait"), ("steal", "%steal")):
        assert figure(reply, "cpu", "", ours)["value"] == pytest.approx(float(sar[theirs]), abs=8)
    assert figure(reply, "memory", "", "available")["value"] == pytest.approx(int(sar["kbavail"]) * 1024, rel=0.05)


def test_a_new_file_system_is_as_full_as_df_says(d, tmp_path):
    run(["mount", "-t", "tmpfs", "-o", "size=8m", "planted", tmp_path])
    try:
        (tmp_path / "file").write_bytes(bytes(6 * MB))
        wait_until(lambda: (figure(d.json("machine", "filesystem"), "filesystem", str(tmp_path), "full") or {}).get("value") == 75)
        available = figure(d.json("machine"), "filesystem", str(tmp_path), "available")
        assert (available["value"], available["detail"]) == (2 * MB, "planted")
    finally:
        run(["umount", "--lazy", tmp_path])


def test_in_a_container_the_file_systems_are_those_of_the_host(daemon, cgroup, tmp_path):
    host = cgroup.spawn(["unshare", "-m", "sh", "-ec", f"mount -t tmpfs -o size=8m planted {tmp_path}; "
                         f"head -c 6M /dev/zero >{tmp_path}/file; exec sleep 600"])
    wait_until(lambda: open(f"/proc/{host.pid}/comm").read() == "sleep\n")
    d = daemon("--interval", "1s", config=QUIET, env={"PROFD_HOST_PID": str(host.pid)})
    wait_until(lambda: (figure(d.json("machine", "filesystem"), "filesystem", str(tmp_path), "full") or {}).get("value") == 75)


@pytest.mark.sanitize
def test_a_crash_has_its_signal_and_stack(d):
    crash(d, workload("crasher"), "segv", "0.3")
    for how, name, function in (("segv", "SIGSEGV", "follow_null"), ("abort", "SIGABRT", "give_up"),
                                ("threads", "SIGSEGV", "follow_null")):
        def crashed():
            [row] = events(d, "crash", "--pid", crash(d, workload("crasher"), how).pid)
            return function in row["frames"] and row

        row = wait_until(crashed, timeout=30, what="the unwind tables")
        assert row["count"] == 1 and row["summary"].endswith(f"crashed with {name} in {function}")


def test_a_handled_signal_a_kill_and_a_crash_elsewhere_are_no_events(d):
    handled = crash(d, workload("crasher"), "handled")
    killed = crash(d, "sh", "-c", "kill -KILL $$")
    assert (handled.returncode, killed.returncode) == (0, -signal.SIGKILL)
    outside = shutil.copy(workload("crasher"), d.dir / "outsider")
    assert run(["prlimit", "--core=0", outside], check=False).returncode == -signal.SIGSEGV
    assert not events(d, "crash,oom-kill", "--pid", f"{handled.pid},{killed.pid}")
    assert not events(d, "crash", "--comm", "outsider")


PYTHON = """
import os, sys, time
def checkout():
    while not os.path.exists(sys.argv[1]):
        sum(range(100000))
    os.abort()
def serve():
    checkout()
serve()
"""


def test_a_crash_in_python_is_in_pythons_words(d, tmp_path):
    def crashed():
        go.unlink(missing_ok=True)
        child = d.spawn(["prlimit", "--core=0", require("/usr/bin/python3"), "-c", PYTHON, go])
        wait_until(lambda: any(row["symbol"] == "checkout" for row in d.json("top", "--pid", child.pid)["rows"]), timeout=90)
        go.touch()
        child.wait()
        [row] = events(d, "crash", "--pid", child.pid)
        return "serve" in row["frames"] and row

    go = tmp_path / "go"
    row = wait_until(crashed, timeout=90, what="the crash program to be reloaded with Python's step")
    assert row["summary"].endswith("crashed with SIGABRT in checkout")
    assert row["frames"].index("serve") < row["frames"].index("checkout")


def run_as_unit(d, name, argv):
    """As systemd does: a new cgroup for each run, which goes when the run ends."""
    unit = d.cgroup.child(name)
    unit.run(argv, check=False)
    wait_until(lambda: run(["rmdir", unit.path], check=False).returncode == 0)


def test_a_unit_that_stops_fails_or_keeps_restarting(d):
    run_as_unit(d, "clean.service", ["sleep", "0.05"])
    run_as_unit(d, "broken.service", ["sh", "-c", "exit 3"])
    for _ in range(5):
        run_as_unit(d, "looping.service", ["prlimit", "--core=0", workload("crasher")])
    kinds = "unit-start,unit-stop,restart-loop"
    stop, start = events(d, kinds, "--unit", "clean")
    assert (start["kind"], stop["kind"], stop["detail"]) == ("unit-start", "unit-stop", "")
    assert "broken.service failed with exit status 3" in events(d, kinds, "--unit", "broken")[0]["summary"]
    loop, _ = events(d, kinds, "--unit", "looping")
    assert (loop["kind"], loop["count"], loop["detail"]) == ("restart-loop", 4, "SIGSEGV")
    metrics = d.ctl("metrics").stdout
    assert 'profd_unit_events_total{kind="crash",unit="looping.service",container=""} 5' in metrics
    assert 'profd_events_total{kind="oom-kill"} 0' in metrics


def test_a_service_runs_a_new_build_only_when_its_program_has_changed(d):
    program = Path(shutil.copy(require("sleep"), d.dir / "server"))
    for _ in range(2):
        run_as_unit(d, "built.service", [program, "0.05"])
    assert not events(d, "new-build", "--unit", "built")
    program.write_bytes(program.read_bytes() + b"v2")
    for _ in range(2):
        run_as_unit(d, "built.service", [program, "0.05"])
    [row] = events(d, "new-build", "--unit", "built")
    assert row["comm"] == "server" and row["summary"].endswith("in built.service runs a new build")


def test_a_member_can_mark_and_bad_text_is_refused(d):
    since = d.json("events")["until"]  # A step of the timeline shows only its gravest few events.
    d.ctl("mark", "deployed v2 é", **MEMBER)
    d.run([workload("family"), "threads"])
    [row] = events(d, "mark")
    assert (row["summary"], row["uid"]) == ("deployed v2 é", 65534)
    assert "mark: deployed v2 é" in d.ctl("timeline", "--since", since).stdout
    for text, why in (("", "plain text"), ("a\nb", "plain text"), ("x" * 201, "at most 200")):
        refused = d.ctl("mark", text, check=False)
        assert refused.returncode == 2 and why in refused.stderr
    assert len(events(d, "mark")) == 1


def test_another_boot_is_a_reboot_and_a_restart_is_none(d):
    d.restart()
    assert events(d, "mark,crash") and not events(d, "reboot")
    d.stop()
    (d.state_dir / "boot_id").write_text("an earlier boot\n")
    d.start()
    [row] = events(d, "reboot")
    assert row["detail"] == os.uname().release
