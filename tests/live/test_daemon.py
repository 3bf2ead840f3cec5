"""The daemon as a process: start-up, refusals, reloads, pauses and its budget."""
import os
import re
import shutil
import time
from datetime import datetime

import pytest
from harness import BUILD, run, wait_until

SPIN = ["sh", "-c", "while :; do :; done"]


def one_line(result, *words):
    assert result.returncode == 1, result
    assert result.stderr.count("\n") == 1 and all(word in result.stderr for word in words), result.stderr


def span_seconds(reply):
    since, until = (datetime.fromisoformat(reply[key].replace("Z", "+00:00")) for key in ("since", "until"))
    return (until - since).total_seconds()


@pytest.mark.sanitize
def test_status_has_its_fields_and_every_collector_runs(daemon):
    d = daemon("--frequency", "49")
    status = d.json("status")
    assert (status["event"], status["frequency"], status["lost"]) == ("cpu-clock", 49, {})
    assert status["version"] in d.ctl("status").stdout
    assert min(status[key] for key in ("rss_bytes", "map_bytes", "store_bytes")) > 10_000
    assert {c["name"]: c["state"] for c in status["collectors"]} == dict.fromkeys(
        ["stacks", "cgroups", "processes", "latency", "cpu", "waits", "blockers", "locks", "memory", "event", "runs",
         "machine", "machine_events"], "running")


def test_status_counts_a_mapped_map_once(daemon):
    d = daemon()

    def agrees_with_the_kernel():
        """Memory changes between the readings, but seldom by much."""
        shown = float(re.search(r"Memory +([\d.]+) MB", d.ctl("status").stdout)[1]) * 2**20
        status = d.json("status")
        mappings = re.findall(r"(.*)\nSize:(?s:.*?)\nRss: +(\d+)", open(f"/proc/{d.pid}/smaps").read())
        mapped, own = (sum(int(kb) << 10 for name, kb in mappings if name.endswith("bpf-map") == is_map) for is_map in (True, False))
        assert mapped > 1 << 20
        return status["map_rss_bytes"] == mapped and abs(own + status["map_bytes"] - shown) < mapped / 2

    wait_until(agrees_with_the_kernel, timeout=30)


def test_a_signal_that_is_off_says_so_and_leaves_the_others(daemon):
    d = daemon(config="[waits]\nenabled = no\n")
    d.spawn(SPIN)
    wait_until(lambda: d.json("top")["samples"] > 0)
    assert "turned off" in d.ctl("status").stdout
    assert "turned off" in d.ctl("waits").stdout


def test_no_privilege_is_one_clear_line(daemon):
    one_line(daemon.once(user="nobody"), "privilege", "run as root")


def test_no_btf_is_one_clear_line(daemon):
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "-"]
    one_line(daemon.once(wrapper=hide), "no BTF", "CONFIG_DEBUG_INFO_BTF")


def test_a_pid_namespace_is_refused_by_name(daemon):
    one_line(daemon.once(wrapper=["unshare", "--pid", "--fork", "--mount-proc"]), "pid namespace")


def test_a_second_daemon_touches_nothing(daemon, public_tmp):
    d = daemon()
    second = [f"{BUILD}/profd", "--config", "/dev/null", "--only-cgroup", d.cgroup.path]
    socket, state = f"{public_tmp}/other.sock", f"{public_tmp}/other"
    one_line(run([*second, "--socket", d.socket, "--state-dir", state], check=False), "already running")
    one_line(run([*second, "--socket", socket, "--state-dir", d.state_dir], check=False), "another")
    assert not os.path.exists(state) and not os.path.exists(socket)
    assert d.json("status")["pid"] == d.pid


def test_a_file_in_the_sockets_place_is_left_alone(cgroup, tmp_path):
    (tmp_path / "precious").write_text("data")
    one_line(run([f"{BUILD}/profd", "--config", "/dev/null", "--only-cgroup", cgroup.path, "--socket",
                  tmp_path / "precious", "--state-dir", tmp_path / "state"], check=False), "not a socket")
    assert (tmp_path / "precious").read_text() == "data"


@pytest.mark.sanitize
@pytest.mark.timing
def test_a_reload_changes_the_rate_and_a_bad_one_changes_nothing(daemon):
    d = daemon()
    d.reload(config="memory = 128M\n[cpu]\nfrequency = 499\n")
    wait_until(lambda: "reloaded" in d.log)
    assert "restart profd to change [profd] memory" in d.log
    d.reload(config="[cpu]\nfrequency = 7\nevent = fast\n")
    wait_until(lambda: ":3: event" in d.log)
    assert d.json("status")["frequency"] == 499
    d.run(["timeout", "1", *SPIN], check=False)
    top = d.json("top")
    assert top["total_ns"] / top["samples"] == pytest.approx(1e9 / 499, rel=0.25)


@pytest.mark.timing
def test_the_open_interval_is_stored_on_a_stop(daemon):
    d = daemon("--interval", "1h")
    d.run(["timeout", "1", *SPIN], check=False)
    d.restart()
    assert d.json("top")["total_ns"] == pytest.approx(d.cgroup.cpu_ns(), rel=0.3)


@pytest.mark.timing
def test_a_stopped_daemon_loses_no_time(daemon):
    d = daemon("--interval", "200ms")
    d.spawn(SPIN)
    d.suspend()
    time.sleep(3)
    d.resume()
    d.cgroup.kill()
    top = d.json("top")
    assert top["lost"] <= top["samples"] / 20  # The kernel drops a few during any BPF map call.
    assert top["total_ns"] == pytest.approx(d.cgroup.cpu_ns(), rel=0.2)
    assert top["observed_ns"] / 1e9 == pytest.approx(span_seconds(top), abs=0.1)


@pytest.mark.timing
def test_a_pause_is_a_gap_that_ends_by_itself(daemon):
    d = daemon()
    d.ctl("pause", "--for", "1h")
    assert "paused for another" in d.ctl("status").stdout
    d.run(["timeout", "1", *SPIN], check=False)
    d.ctl("pause", "--for", "100ms")
    wait_until(lambda: d.json("status")["paused_for_ns"] == 0)
    top = d.json("top")
    assert top["samples"] == 0 and span_seconds(top) - top["observed_ns"] / 1e9 > 0.9
    assert "paused" in d.ctl("top").stdout
    d.spawn(SPIN)
    wait_until(lambda: d.json("top")["samples"] > 0)


@pytest.mark.timing
def test_a_boost_raises_the_rate_and_skews_nothing(daemon, public_tmp):
    d = daemon()
    fast = shutil.copy("/bin/sh", f"{public_tmp}/fast")
    d.ctl("boost", "-F", "999", "--for", "1h")
    d.run(["timeout", "1", fast, *SPIN[1:]], check=False)
    d.ctl("boost", "--for", "0")
    boosted_ns = d.cgroup.cpu_ns()
    d.run(["timeout", "1", *SPIN], check=False)
    rows = {row["comm"]: row for row in d.json("top", "--sort", "comm")["rows"]}
    assert rows["fast"]["self_ns"] == pytest.approx(boosted_ns, rel=0.2)
    assert rows["fast"]["self_ns"] / rows["fast"]["samples"] < 2e6 < 7e6 < rows["sh"]["self_ns"] / rows["sh"]["samples"]
    assert d.ctl("boost", "-F", "100000", "--for", "1s", check=False).returncode == 2


@pytest.mark.timing
def test_the_governor_lowers_the_rate_keeps_the_weights_and_recovers(daemon):
    d = daemon("--interval", "500ms", "--frequency", "4000", config="budget = 0.01%\n")
    d.spawn(SPIN)
    wait_until(lambda: d.json("status")["governor"]["slowed"], timeout=60)
    time.sleep(2)
    d.cgroup.kill()
    top = d.json("top")
    assert top["total_ns"] == pytest.approx(d.cgroup.cpu_ns(), rel=0.2)
    assert top["total_ns"] / top["samples"] > 1.2 * 1e9 / 4000
    assert "governor" in d.ctl("top").stdout
    d.reload(config="budget = 50%\n")
    wait_until(lambda: not d.json("status")["governor"]["slowed"], timeout=30)


def test_a_call_made_millions_of_times_is_governed(daemon):
    d = daemon("--interval", "500ms", config="budget = 0.1%\n")
    d.ctl("probe", "add", "syscall:read")
    d.spawn(["dd", "if=/dev/zero", "of=/dev/null", "bs=1"])
    wait_until(lambda: any(slowed["part"] == "read" for slowed in d.json("status")["governor"]["slowed"]),
               timeout=60)
    wait_until(lambda: "governor" in d.ctl("latency", "read").stdout)
