"""Incidents staged with tests/workloads/shop.c, four at once, beside a service that stays well."""
import re
import shutil
import signal
from types import SimpleNamespace

import pytest
from harness import BUILD, run, wait_until, workload
from manual import follow

# A service is judged after six seconds, and harm counts after two.
QUICK = "budget = 0\n[latency]\ndefaults = no\n[incidents]\nwarm_up = 6s\nmin_duration = 2s\n"


def start(d, name, *arguments):
    """Run the workload under another name, and ahead of whatever else the machine is doing."""
    first = ["chrt", "--rr", "1"]
    first *= d.run([*first, "true"], check=False).returncode == 0
    return d.spawn([*first, shutil.copy(workload("shop"), d.dir / name), *map(str, arguments)])


def warmed_up(d, services):
    wait_until(lambda: d.json("status")["incidents"]["services"] >= services, timeout=60, interval=0.5)
    # For their first nine seconds, the sleeps of new threads are not known to be idle.
    wait_until(lambda: not d.json("waits", "--cause", "sleep", "--since", "2s")["rows"], timeout=60, interval=0.5)


def finding_with(d, comm, measure):
    """On a busy machine everybody also waits for a CPU, so the tests look for their own symptom."""
    for finding in d.json("explain", "--comm", comm, "--since", "10m", "--limit", "0")["findings"]:
        if "id" in finding and any(s["measure"] == measure and s["victim"]["comm"] == comm
                                   for s in finding["symptoms"]):
            return finding
    return None


@pytest.fixture(scope="module")
def staged(module_daemon):
    d = module_daemon("--interval", "1s", config=QUICK)
    names = ("api", "checkout", "sessions", "parser", "innocent")
    it = SimpleNamespace(d=d, **{name: start(d, name, "serve", d.dir / f"{name}.ledger", 3 if name == "api" else 1)
                                 for name in names})
    warmed_up(d, len(names))
    it.backup = start(d, "backup", "backup", d.dir / "api.ledger", 600)
    it.checkout.send_signal(signal.SIGUSR1)
    it.sessions.send_signal(signal.SIGUSR2)
    it.parser.send_signal(signal.SIGALRM)
    wanted = {"api": "lock_waits", "checkout": "cpu", "sessions": "memory", "parser": "crashes"}
    for pair in wanted.items():
        wait_until(lambda: finding_with(d, *pair), timeout=45, interval=0.5, what=pair)
    it.findings = {comm: finding_with(d, comm, measure) for comm, measure in wanted.items()}
    it.status, it.metrics = d.json("status"), d.ctl("metrics").stdout
    it.backup.kill()
    it.checkout.send_signal(signal.SIGHUP)
    it.sessions.send_signal(signal.SIGHUP)
    return it


def first_cause(finding):
    cause = finding["causes"][0]
    return cause["kind"], cause["pid"], cause["function"]


def test_a_stall_names_the_process_that_held_the_lock_and_its_function(staged):
    finding = staged.findings["api"]
    assert (finding["kind"], finding["victim"]["pid"]) == ("stall", staged.api.pid)
    assert first_cause(finding) == ("lock", staged.backup.pid, "copy_all")
    assert "api.ledger locked" in finding["causes"][0]["summary"] and "api.ledger" not in staged.d.log
    assert finding["symptoms"][0]["level"] == pytest.approx(3, rel=0.35)


def test_a_regression_a_leak_and_a_crash_each_name_their_function(staged):
    assert first_cause(staged.findings["checkout"]) == ("regression", staged.checkout.pid, "check_signature")
    assert first_cause(staged.findings["sessions"]) == ("leak", staged.sessions.pid, "remember_session")
    assert first_cause(staged.findings["parser"]) == ("crash", staged.parser.pid, "parse_header")


def test_unrelated_faults_are_separate_incidents_and_the_innocent_are_not_blamed(staged):
    assert len({finding["id"] for finding in staged.findings.values()}) == 4
    assert all(finding["causes"][0]["comm"] != "innocent" for finding in staged.findings.values())


def test_status_and_metrics_show_them_and_sampling_is_faster_meanwhile(staged):
    assert staged.status["incidents"]["latest"]["id"]
    assert staged.status["governor"]["boosting"]
    assert [c["frequency"] for c in staged.status["collectors"] if c["name"] == "cpu"] == [3 * 99]
    assert re.search(r'^profd_incidents_open\{kind="stall"\} [1-9]', staged.metrics, re.MULTILINE)
    assert re.search(r'^profd_incidents_total\{kind="crash"\} 1$', staged.metrics, re.MULTILINE)
    assert re.search(r"^Incidents .*[0-9a-f]{6}", staged.d.ctl("status").stdout, re.MULTILINE)


def test_an_incident_is_logged_once_when_it_opens_and_once_when_it_ends(staged):
    d, crash = staged.d, staged.findings["parser"]["id"]
    wait_until(lambda: f"incident {crash} ended" in d.log, timeout=60)
    assert d.log.count(f"incident {crash} opened") == d.log.count(f"incident {crash} ended") == 1
    assert re.search(f"incident {crash} opened: parser crashed with SIGSEGV.*parse_header", d.log)


def test_the_list_the_next_commands_a_snapshot_and_a_page_all_work_by_id(staged, profctl):
    d, stall = staged.d, staged.findings["api"]["id"]
    assert re.search(f"^{stall} .*stall .*api stalled.*backup.*copy_all", d.ctl("incidents").stdout, re.MULTILINE)
    for finding in staged.findings.values():
        for command in finding["next"]:
            run(command.replace("profctl", f"{BUILD}/profctl --socket {d.socket}", 1), cwd=d.dir)
    d.ctl("snapshot", stall, "-o", d.dir / "stall.profd")
    assert "copy_all" in profctl("--file", d.dir / "stall.profd", "explain", stall).stdout
    d.ctl("explain", stall, "-o", d.dir / "stall.html")
    assert (d.dir / "stall.html").stat().st_size > 10000


def test_the_walk_through_leads_to_the_backup(staged):
    follow("A service that stalls", staged.d.ctl,
           [r"stall +api\S* stalled.*backup.*`copy_all`", r"Cause: +backup(.|\n)*ledger\s+locked(.|\n)*^Next: +profctl"])


@pytest.mark.wide
def test_after_a_restart_the_baseline_and_the_open_incident_go_on_and_a_reload_mutes(daemon):
    d = daemon("--interval", "1s", config=QUICK)
    for name in ("api", "batch"):
        start(d, name, "serve", d.dir / f"{name}.ledger", 2)
    warmed_up(d, 2)
    start(d, "backup", "backup", d.dir / "api.ledger", 600)
    before = wait_until(lambda: finding_with(d, "api", "lock_waits"), timeout=30, interval=0.5)
    d.restart("--interval", "1s", config=QUICK)
    d.reload(config=QUICK + "mute = batch\n")
    start(d, "export", "backup", d.dir / "batch.ledger", 600)
    # Had it begun from nothing, this stall would be the usual state of affairs.
    assert wait_until(lambda: finding_with(d, "batch", "lock_waits"), timeout=30, interval=0.5)["state"] == "muted"
    after = finding_with(d, "api", "lock_waits")
    assert (after["id"], after["ongoing"]) == (before["id"], True) and after["until"] > before["until"]
    assert not d.json("incidents", "--comm", "batch")["rows"]
