"""Kernels that lack a feature. profd learns what a kernel has from its BTF, so these tests show it a copy without some names."""
import json
from pathlib import Path

import pytest
from harness import BUILD, run, wait_until, workload

BTF = Path("/sys/kernel/btf/vmlinux")


@pytest.fixture
def without(tmp_path):
    """Gives a command's prefix. Each name keeps its length, so the types keep their ids."""
    def wrapper(*names):
        types = BTF.read_bytes()
        for name in map(str.encode, names):
            types = types.replace(b"\0" + name + b"\0", b"\0" + name.upper() + b"\0")
        (tmp_path / "btf").write_bytes(types)
        return ["unshare", "-m", "sh", "-c", f'mount --bind {tmp_path}/btf {BTF} && exec "$@"', "-"]
    return wrapper


def kernel_finding(wrapper):
    report = json.loads(run([*wrapper, f"{BUILD}/profctl", "doctor", "--json"], check=False).stdout)
    return next(finding for finding in report["findings"] if finding["check"] == "kernel")


def failed_collectors(d):
    return [entry for entry in d.json("status")["collectors"] if entry["state"] == "failed"]


def test_an_old_version_number_is_no_reason_to_refuse(daemon):
    old = ["setarch", "--uname-2.6"]
    assert not failed_collectors(daemon(wrapper=old))
    finding = kernel_finding(old)
    assert finding["level"] == "ok" and "Linux 2.6." in finding["finding"]


def test_a_kernel_that_lacks_a_vital_helper_is_refused_by_its_name(daemon, without):
    result = daemon.once(wrapper=without("btf_bpf_loop"))
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "lacks the BPF helper bpf_loop" in result.stderr
    finding = kernel_finding(without("btf_bpf_loop"))
    assert finding["level"] == "problem" and "bpf_loop" in finding["finding"]


def test_a_helper_whose_function_is_left_out_of_the_btf_is_still_found(without):
    assert kernel_finding(without("bpf_task_pt_regs"))["level"] == "ok"


def test_a_kernel_with_no_maple_tree_loses_only_user_frames(daemon, without):
    wrapper = without("mm_mt", "maple_tree", "maple_type")
    d = daemon(wrapper=wrapper)
    assert not failed_collectors(d)
    d.spawn(["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M"])
    wait_until(lambda: any("read" in row["symbol"] for row in d.json("top", "--kernel", "--children")["rows"]), timeout=30)
    assert "only kernel frames" in d.ctl("top").stdout
    finding = kernel_finding(wrapper)
    assert finding["level"] == "warning" and "only kernel frames" in finding["finding"]


@pytest.mark.parametrize("name, words, failed", [
    ("btf_trace_contention_begin", "lacks the tracepoint lock:contention_begin", ["locks"]),
    ("runqueues", "interrupt work is charged to the task", [])])
def test_doctor_names_a_lesser_feature_that_the_kernel_lacks(daemon, without, name, words, failed):
    d = daemon(wrapper=without(name))
    assert [entry["name"] for entry in failed_collectors(d)] == failed
    assert [finding["level"] for finding in d.json("doctor")["findings"] if words in finding["finding"]] == ["warning"]


def test_the_programs_for_linux_6_7_to_6_11_give_whole_stacks(daemon, without):
    """Those have the new ways to attach, and get the old way to read the kernel's memory."""
    d = daemon(wrapper=without("bpf_copy_from_user_str"))
    assert not failed_collectors(d)
    d.spawn([workload("hot_loop"), "60"])
    d.spawn(["sleep", "60"])
    wait_until(lambda: "_start;" in d.ctl("dump", "--comm", "hot_loop").stdout, timeout=30)
    wait_until(lambda: "nanosleep" in d.ctl("dump", "--signal", "waits", "--all", "--comm", "sleep").stdout, timeout=30)
