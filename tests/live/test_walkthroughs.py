"""The walk-throughs that need no whole machine lead to the causes that they name."""

import re
import shlex
import sys
import time

import pytest
from harness import BUILD, require, wait_until, workload
from live.stacks import warm
from manual import SCENES, follow

MAKEFILE = r"""
.PHONY: mm/
mm/: $(patsubst %,%.o,1 2 3 4 5 6 7 8 9 10 11 12)
%.o:
	printf '#include <%s.h>\n' stdio stdlib pthread signal math | gcc -O2 -xc -c -o $@ -
"""


@pytest.mark.timing
def test_a_kernel_build(daemon, tmp_path):
    require("gcc")
    d = daemon()
    (tmp_path / "Makefile").write_text(MAKEFILE)
    run_id = []

    def ctl(*words):
        env = {"PROFD_SOCKET": d.socket, "PATH": "/usr/bin:/bin", "MAKEFLAGS": None}
        result = d.run([BUILD / "profctl", *words], env=env, cwd=tmp_path)
        run_id.extend(re.findall(r"^Run (\d+)", result.stderr, re.M))
        return result

    follow("A kernel build's profile", ctl,
           [r"% .* cc1 ", r"Command\n.* cc1$", r"\[k\] (handle_mm_fault|\w+_page_fault)"],
           lambda line: re.sub(r"--run \d+", lambda _: f"--run {run_id[0]}", line))


def test_a_contended_lock(daemon):
    d = daemon()
    # Most stacks are taken of the first waits, so the unwind tables must be in by then.
    warm(d, [workload("contender"), "cpu", "0.1"], "contender", judged="burn")
    d.spawn([workload("contender"), "mmap", "120", "indexer"])
    wait_until(lambda: sum(row["count"] for row in d.json("locks", "--class", "mmap_lock")["rows"]) > 300,
               timeout=60, interval=0.5)
    follow("A contended lock", d.ctl,
           [r"Caller\n.* mmap_lock of indexer\[", r"Owner\n.* mmap_lock of indexer\[\d+\] +(\[readers|indexer)",
            r"\[\.\] fight_for_mmap"])


@pytest.mark.timing
def test_last_nights_incident(daemon, tmp_path):
    d = daemon()
    web, backup = d.cgroup.child("web.service"), d.cgroup.child("backup.service")

    def close_interval():
        return shlex.quote(d.json("top")["until"])

    times = {"03:00": f"@{time.time()}"}
    web.spawn([sys.executable, SCENES / "web.py"])
    wait_until(lambda: d.json("top", "--comm", "web")["samples"] >= 10, timeout=60, interval=0.5)
    times["03:01:50"] = close_interval()
    used = web.cpu_ns()
    backup.spawn("while :; do tar c /usr/share | gzip; done >/dev/null 2>&1")
    wait_until(lambda: backup.cpu_ns() > 10**9 + 2 * (web.cpu_ns() - used), timeout=90)
    backup.kill()
    times["03:02:45"] = times["03:04"] = close_interval()
    follow("Last night's incident", lambda *words: d.ctl(*words, cwd=tmp_path),
           [r"% +backup\.service$", r"^(cpu|waits) .* gzip\b", r"Command\n.* backup\.service +(gzip|tar)$",
            r"^Saved "],
           lambda line: re.sub(r"\d\d(:\d\d)+", lambda clock: times[clock[0]], line))
