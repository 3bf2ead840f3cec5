"""profctl run: one command and its descendants, for any member of the group."""
import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from harness import BUILD, VarlinkError, wait_until, workload

SPIN = "while :; do :; done"


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config="group = users\n[cpu]\nrun_frequency = 2000\n")


@pytest.fixture(scope="module")
def profctl_run(d):
    return [shutil.copy(f"{BUILD}/profctl", d.dir), "--socket", str(d.socket), "run"]


def run_id(result):
    return re.search(r"--run (\d+)", result.stderr)[1]


def runs_in_progress(d):
    return next(c["runs"] for c in d.json("status")["collectors"] if c["name"] == "runs")


@pytest.mark.sanitize
@pytest.mark.timing
def test_a_member_profiles_short_lived_descendants_and_nothing_else(d, profctl_run, public_tmp):
    bystander = d.spawn([shutil.copy("/bin/sh", f"{public_tmp}/bystander"), "-c", SPIN])
    inner = d.cgroup.child("inner")
    result = inner.run([*profctl_run, "--", "sh", "-c", "for i in $(seq 150); do seq 300000 >/dev/null; done"],
                       user="nobody", groups=["users"])
    bystander.kill()
    assert "999 Hz" in result.stderr and "seq" in result.stderr and result.stdout == ""
    assert "at about " in result.stderr and "at 99 Hz" not in result.stderr
    top = d.json("top", "--run", run_id(result), "--sort", "comm")
    assert top["rows"][0]["comm"] == "seq" and "bystander" not in [row["comm"] for row in top["rows"]]
    assert top["total_ns"] == pytest.approx(inner.cpu_ns(), rel=0.3)
    assert top["total_ns"] / top["samples"] == pytest.approx(1e6, rel=0.25)
    other = d.json("top", "--comm", "bystander")
    assert other["total_ns"] / other["samples"] > 5e6
    wait_until(lambda: runs_in_progress(d) == 0)


@pytest.mark.timing
def test_a_members_run_is_held_back_and_the_others_keep_their_rate(daemon):
    quiet = "".join(f"[{name}]\nenabled = no\n" for name in ("waits", "locks", "latency"))
    d = daemon("--interval", "500ms", "--frequency", "19", config="group = users\nbudget = 0.1%\n" + quiet)
    programs = [shutil.copy(path, d.dir) for path in (f"{BUILD}/profctl", workload("stack_shapes"))]
    d.spawn([programs[0], "--socket", d.socket, "run", "-F", "4999", programs[1], "distinct", "60"],
            user="nobody", groups=["users"])
    slowed = wait_until(lambda: d.json("status")["governor"]["slowed"], timeout=60)
    assert [(part["collector"], part["part"]) for part in slowed] == [("runs", "members")]
    assert next(c["frequency"] for c in d.json("status")["collectors"] if c["name"] == "cpu") == 19
    since = d.json("top")["until"]
    top = wait_until(lambda: (top := d.json("top", "--since", since))["samples"] > 20 and top)
    assert top["total_ns"] / top["samples"] > 4 * 1e9 / 4999
    assert any("members' runs" in notice for notice in top["notices"])


@pytest.mark.timing
def test_a_members_fast_run_keeps_the_timer_fast_only_while_it_computes(d, profctl_run):
    def timer_hz():
        return next(c["timer_frequency"] for c in d.json("status")["collectors"] if c["name"] == "cpu")

    command = d.spawn([*profctl_run, "-F", "2000", "sh", "-c", f"read -r line; {SPIN}"], stdin=subprocess.PIPE,
                      stderr=subprocess.DEVNULL, user="nobody", groups=["users"])
    wait_until(lambda: timer_hz() == 999)
    command.stdin.close()
    wait_until(lambda: timer_hz() == 2000)
    since = d.json("top")["until"]
    top = wait_until(lambda: (top := d.json("top", "--comm", "sh", "--since", since))["samples"] > 500 and top)
    command.terminate()
    command.wait()
    assert top["total_ns"] / top["samples"] == pytest.approx(1e9 / 2000, rel=0.25)


def test_input_output_and_exit_status_pass_through(d, profctl_run):
    result = d.run([*profctl_run, "sh", "-c", "cat; exit 42"], input="hello", check=False)
    assert (result.returncode, result.stdout) == (42, "hello")
    result = d.run([*profctl_run, "no-such-program"], check=False)
    assert result.returncode == 127 and "no-such-program" in result.stderr


def test_json_has_the_id(d, profctl_run):
    result = d.run([*profctl_run, "--json", "--", "true"])
    assert json.loads(result.stdout)["run"] == int(run_id(result))


def test_a_signal_reaches_the_command(d, profctl_run, tmp_path):
    script = f"trap 'exit 7' TERM; touch {tmp_path}/up; {SPIN}"
    process = d.spawn([*profctl_run, "-q", "sh", "-c", script])
    wait_until((tmp_path / "up").exists)
    process.terminate()
    assert process.wait(10) == 7


def test_the_command_has_the_terminal_and_ctrl_c_still_gives_the_profile(d, profctl_run):
    master, slave = pty.openpty()
    enter = f'echo $$ >{d.cgroup.path}/cgroup.procs; exec setsid -c "$@"'
    process = subprocess.Popen(["sh", "-c", enter, "-", *profctl_run, "sh", "-c", f"tty; {SPIN}"],
                               stdin=slave, stdout=slave, stderr=slave)
    seen = b""
    while b"/dev/pts" not in seen:
        seen += os.read(master, 4096)
    os.write(master, b"\x03")
    while b"--run" not in seen:
        seen += os.read(master, 4096)
    assert process.wait(10) == -signal.SIGINT
    os.close(master)
    os.close(slave)


def test_the_cap_is_kept_and_the_command_does_not_start(d, profctl_run, tmp_path):
    result = d.run([*profctl_run, "-F", "2001", "touch", tmp_path / "ran"], check=False)
    assert result.returncode == 1 and "cap of 2000 Hz" in result.stderr
    assert not (tmp_path / "ran").exists()


def test_only_the_callers_own_child_can_be_labelled(d):
    for pid in (1, os.getppid(), os.getpid(), 0, -1):
        with pytest.raises(VarlinkError, match="own child"):
            d.call("io.profd.daemon.Run", {"pid": pid})


def test_a_command_outside_the_observed_cgroup_is_refused(d):
    result = d.ctl("run", "true", check=False)
    assert result.returncode == 1 and d.cgroup.name in result.stderr


@pytest.mark.parametrize("words", [["boost", "--for", "1s"], ["pause", "--for", "1s"]])
def test_a_member_may_not_boost_or_pause(d, words):
    result = d.ctl(*words, user="nobody", groups=["users"], check=False)
    assert result.returncode == 1 and "only root" in result.stderr
