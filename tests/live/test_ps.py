"""The accounts of real processes, against wait4(), /proc and pidstat, and what is stored of their arguments."""
import json
import os
import re
import subprocess

import pytest
from harness import require, run, wait_until, workload

MB = 1 << 20
PYTHON = "/usr/bin/python3"
SECRET = "Hunter2Secret"


def rows(d, *args):
    return d.json("ps", "--limit", "0", *args)["rows"]


def row_of(d, pid):
    (row,) = rows(d, "--pid", str(pid))
    return row


def finish(d, argv, **options):
    """Runs a program to its end, and returns its pid."""
    process = d.spawn(argv, stdin=subprocess.DEVNULL, **options)
    process.wait()
    return process.pid


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon("--interval", "1s", config="budget = off\n")


@pytest.fixture(scope="module")
def known(d, tmp_path_factory):
    lines = d.run([workload("family"), "known", tmp_path_factory.mktemp("known")]).stdout.splitlines()

    def once_freed():
        """A process's last CPU time comes when RCU frees it, which can take longer than `ps` waits."""
        found = {row["pid"]: row for row in rows(d)}
        pairs = [(truth, found[truth["pid"]]) for truth in map(json.loads, lines)]
        return all(row["cpu_ns"] >= truth["cpu_ns"] - 5e3 for truth, row in pairs) and pairs

    return wait_until(once_freed, what="each child to have the CPU time that wait4() gave")


def test_every_child_agrees_with_wait4(known):
    assert len(known) == 107
    for truth, row in known:
        for key in ("comm", "read_bytes", "written_bytes", "minor_faults", "major_faults", "peak_rss_bytes"):
            assert row[key] == truth[key], (key, truth, row)
        # wait4() can come before the last switch away from the process, and is in microseconds.
        assert truth["cpu_ns"] - 5e3 <= row["cpu_ns"] <= truth["cpu_ns"] + 10e6, (truth, row)


def test_a_row_tells_who_started_it_and_how_it_ended(d, known):
    by_name = {truth["comm"]: row for truth, row in known}
    assert [(by_name[name]["exit"], by_name[name]["signal"]) for name in ("threaded", "failer", "crasher")] == \
        [(0, None), (3, None), (139, "SIGSEGV")]
    burner = by_name["burner"]
    parent = row_of(d, burner["parent_pid"])
    assert (parent["command"], parent["forks"], burner["parent"]) == ("family", 107, "family")
    assert parent["started"] < burner["started"] < burner["ended"] < parent["ended"]
    assert burner["lifetime_ns"] >= 150e6 and by_name["grower"]["peak_rss_bytes"] > 64 * MB
    assert parent["written_bytes"] < MB, "its children's I/O is not its own"


def test_a_running_process_agrees_with_proc_and_pidstat(d, tmp_path):
    script = tmp_path / "rest.py"
    script.write_text("import os, sys, threading\n"
                      "threading.Thread(target=sum, args=[range(10**7)]).start()\n"
                      "held = b'x' * (40 << 20)\n"
                      "with open('out', 'wb') as out: out.write(held[:3 << 20])\n"
                      "[t.join() for t in threading.enumerate()[1:]]\n"
                      "print(flush=True); sys.stdin.read()\n")
    process = d.spawn([PYTHON, "rest.py"], cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    # Python's join() returns before the thread has ended.
    wait_until(lambda: re.search(r"State:\tS .*Threads:\t1\n", open(f"/proc/{process.pid}/status").read(), re.S))
    row = row_of(d, process.pid)
    stat = open(f"/proc/{process.pid}/stat").read().split()
    facts = dict(re.findall(r"(\w+):\s+(\d+)", open(f"/proc/{process.pid}/status").read() + open(f"/proc/{process.pid}/io").read()))
    assert (row["command"], row["ended"], row["exit"], row["threads"]) == ("python3 rest.py", None, None, 1)
    assert (row["minor_faults"], row["written_bytes"]) == (int(stat[9]), int(facts["write_bytes"]))
    assert row["cpu_ns"] == pytest.approx((int(stat[13]) + int(stat[14])) * 1e7, abs=25e6)
    slack = os.cpu_count() * MB // 2  # Each CPU holds back some pages from the kernel's count.
    assert row["anon_bytes"] == pytest.approx(int(facts["RssAnon"]) * 1024, abs=slack)
    assert row["peak_rss_bytes"] == pytest.approx(int(facts["VmHWM"]) * 1024, abs=slack)
    fields = run([require("pidstat"), "-H", "-r", "-p", str(process.pid)]).stdout.splitlines()[-1].split()
    assert row["rss_bytes"] == pytest.approx(int(fields[-3]) * 1024, abs=slack)
    process.stdin.close()


@pytest.fixture(scope="module")
def scripts(d, tmp_path_factory):
    """Two scripts that do their work in children, one of them through an orphan."""
    home = tmp_path_factory.mktemp("scripts")
    (home / "rotate-logs.sh").write_text("for i in $(seq 150); do /bin/true; done; sh -c 'spin threads >/dev/null; :'\n")
    (home / "backup").write_text("#!/bin/bash\n(spin threads &) | cat; for ((i = 0; i < 40000; i++)); do :; done\n")
    (home / "backup").chmod(0o755)
    (home / "spin").symlink_to(workload("family"))
    env = {"PATH": f"{home}:/usr/bin:/bin"}
    return finish(d, ["bash", "rotate-logs.sh"], cwd=home, env=env), finish(d, [home / "backup"], env=env)


def test_short_children_are_charged_to_their_script(d, scripts):
    family = rows(d, "--under", str(scripts[0]))
    assert sorted({row["command"] for row in family}) == ["bash rotate-logs.sh", "seq", "sh", "spin", "true"]
    total = sum(row["cpu_ns"] for row in family)
    for grouping in (["--tree"], ["--by", "command"]):
        top = rows(d, "--under", str(scripts[0]), *grouping)[0]
        assert (top["command"], top["cpu_ns"], top["descendants"]) == ("bash rotate-logs.sh", total, 153)
        assert top["own"]["cpu_ns"] < total and top["own"]["forks"] == 152
    assert re.search(r" bash rotate-logs.sh\n(.*\n)*.* 0    sh\n.* 0      spin\n", d.ctl("ps", "--tree", "--under", str(scripts[0])).stdout)


def test_samples_carry_the_command_and_the_parent_and_follow_under(d, scripts):
    def spinners(*args):
        found = d.json("top", "--sort", "command,parent", *args)["rows"]
        return {row["parent"] for row in found if row["command"] == "spin"}

    assert spinners() == {"sh", "bash backup"}
    assert [spinners("--under", str(pid)) for pid in scripts] == [{"sh"}, {"bash backup"}]
    assert {row["command"] for row in d.json("waits", "--all", "--by", "command", "--under", str(scripts[0]), "--limit", "0")["rows"]
            for row in row["stacks"]} >= {"bash rotate-logs.sh"}


def test_scripts_that_end_before_they_are_looked_for_are_named(d, tmp_path):
    names = {f"brief{i}.sh" for i in range(100)}
    for name in names:
        (tmp_path / name).write_text("")
    pid = finish(d, ["bash", "-c", "for name in *; do sh $name; done; :"], cwd=tmp_path)
    wait_until(lambda: {row["command"] for row in rows(d, "--under", str(pid))} >= {f"sh {name}" for name in names})


def test_people_see_the_script_and_programs_still_see_the_comm(d, tmp_path):
    (tmp_path / "report.py").write_text("import time\nwhile time.process_time() < 0.3: pass\n")
    pid = str(finish(d, [PYTHON, tmp_path / "report.py"]))
    row_of(d, pid)
    assert "python3 report.py" in d.ctl("top", "--sort", "comm", "--pid", pid).stdout
    assert d.json("top", "--sort", "comm", "--comm", "python3 report.py")["rows"][0]["comm"] == "python3"


def test_threads_whose_names_are_cut_alike_are_told_apart(d):
    light, heavy = map(int, d.run([workload("family"), "threads"]).stdout.split())
    found = d.json("top", "--sort", "thread,tid", "--comm", "family", "--thread", "request-handler")["rows"]
    assert [(row["thread"], row["tid"]) for row in found] == [("request-handler", heavy), ("request-handler", light)]
    # A thread can be sampled before it has named itself.
    [whole] = [row for row in d.json("top", "--sort", "tid", "--comm", "family", "--limit", "0")["rows"] if row["tid"] == light]
    assert d.json("top", "--tid", str(light))["samples"] == whole["samples"] >= found[1]["samples"]


def test_calls_are_told_apart_by_thread(d, tmp_path):
    code = "import os, threading\ndef f(n):\n print(threading.get_native_id()); [os.fsync(fd) for _ in range(n)]\n" \
           "fd = os.open('f', os.O_CREAT | os.O_WRONLY)\nfor n in (2, 5):\n t = threading.Thread(target=f, args=[n]); t.start(); t.join()"
    d.ctl("probe", "add", "syscall:fsync")
    tids = map(int, d.run([PYTHON, "-c", code], cwd=tmp_path).stdout.split())
    assert {row["tid"]: row["count"] for row in d.json("latency", "fsync", "--by", "tid")["rows"]} == dict(zip(tids, (2, 5)))


def test_no_argument_but_a_script_that_exists_is_stored(d, tmp_path):
    (tmp_path / "job.py").write_text("")
    (tmp_path / f"{SECRET}.txt").write_text("")
    cases = [(["true", f"--password={SECRET}"], "true"),
             (["bash", "-c", f": {SECRET}", f"{SECRET}.txt"], "bash"),
             (["bash", "-s", f"{SECRET}.txt"], "bash"),
             (["bash", SECRET], "bash"),
             ([PYTHON, "-S", "-", f"{SECRET}.txt"], "python3"),
             ([PYTHON, "-S", "-X", f"{SECRET}.txt", "job.py", SECRET], "python3 job.py"),
             ([PYTHON, "-Sm", "stat", SECRET], "python3 stat"),
             (["bash", "-c", f"exec -a {SECRET} /bin/true"], "true")]
    pids = [finish(d, argv, cwd=tmp_path, stderr=subprocess.DEVNULL) for argv, _ in cases]
    wait_until(lambda: "python3 job.py" in {row["command"] for row in rows(d)})
    found = {row["pid"]: row for row in rows(d)}
    assert [found[pid]["command"] for pid in pids] == [command for _, command in cases]
    assert SECRET not in json.dumps(found) + d.ctl("top", "--sort", "comm,command,parent,thread").stdout


def test_a_user_cannot_learn_whether_a_file_exists_where_it_may_not_look(d, public_tmp):
    (public_tmp / "open.sh").write_text("")
    (public_tmp / "closed").mkdir(0o700)
    (public_tmp / "closed/hidden.sh").write_text("")
    pids = [finish(d, ["bash", public_tmp / name], user=65534, stderr=subprocess.DEVNULL) for name in ("open.sh", "closed/hidden.sh")]
    wait_until(lambda: row_of(d, pids[0])["command"] != "bash")
    assert [row_of(d, pid)["command"] for pid in pids] == ["bash open.sh", "bash"]


def test_a_storm_is_summed_under_its_parent_with_nothing_lost(daemon):
    d = daemon(config="preset = small\nbudget = off\n")
    truth = json.loads(d.run([workload("family"), "storm", "3000"]).stdout)
    reply = d.json("ps", "--tree", "--limit", "0")
    top = reply["rows"][0]
    assert (top["pid"], top["descendants"], top["own"]["forks"], reply["lost"]) == (truth["pid"], 3000, 3000, 0)
    assert top["minor_faults"] - top["own"]["minor_faults"] == truth["minor_faults"]
    assert top["cpu_ns"] - top["own"]["cpu_ns"] == pytest.approx(truth["cpu_ns"], rel=0.2)
    assert reply["row_count"] < 1000 and reply["summed"] > 2000
    for context in "user", "kernel":  # An interrupt's samples are no process's.
        assert d.json("top", "--context", context, "--under", str(truth["pid"]))["samples"] == d.json("top", "--context", context)["samples"]


def test_processes_that_were_there_first_are_named_and_start_from_nothing(daemon, cgroup, tmp_path):
    (tmp_path / "old.py").write_text("import sys\nsum(range(10**7)); print(flush=True); sys.stdin.read()\n")
    (tmp_path / "titled.pl").write_text(f"$0 = 'worker {SECRET} titled.pl'; $| = 1; print qq(\\n); <STDIN>\n")
    pipes = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    old, titled = cgroup.spawn([PYTHON, "-W", "ignore", "old.py", SECRET], **pipes), cgroup.spawn(["perl", "titled.pl"], **pipes)
    old.stdout.readline()
    titled.stdout.readline()
    d = daemon()
    wait_until(lambda: row_of(d, old.pid)["command"] == "python3 old.py")
    assert row_of(d, old.pid)["cpu_ns"] < 20e6
    assert {row["pid"] for row in rows(d)} == {old.pid, titled.pid}
    assert row_of(d, titled.pid)["command"] == open(f"/proc/{titled.pid}/comm").read()[:-1]
    old.stdin.close()
    old.wait()
    d.restart()
    assert (row_of(d, old.pid)["exit"], row_of(d, titled.pid)["threads"]) == (0, 1)


def test_metrics_count_the_forks_and_failures_of_a_unit(d, tmp_path):
    d.cgroup.child("nightly.service").run([workload("family"), "known", tmp_path])
    wait_until(lambda: 'profd_process_failures_total{unit="nightly.service",container=""} 2\n' in d.ctl("metrics").stdout)
    assert 'profd_process_forks_total{unit="nightly.service",container=""} 107\n' in d.ctl("metrics").stdout
