"""How many stacks of Ruby are whole and named, and how its methods' shares agree with rbspy's."""
import math
import os
import re
from collections import Counter

import pytest
from harness import require, run, wait_until
from harness.conda import conda
from live.languages import CONFIG, PROGRAMS, holding, now, running, share, show, stacks, steady_stacks, whole

MODES = {"interpreter": [], "YJIT": ["--yjit"]}
SECONDS = 20


def shapes(mode, shape):
    return [os.path.realpath(require("/usr/bin/ruby")), *MODES[mode], PROGRAMS / "shapes.rb", shape]


@pytest.mark.parametrize("mode", MODES)
def bench_planted_loop(daemon, report, mode):
    found = steady_stacks(daemon(config=CONFIG), shapes(mode, "callback"), "Array#sort", samples=1000)
    right = holding(whole(found), "_start", "<main>", "Object#main", "Object#callback")
    right -= holding(right, "qsort_r") - holding(right, "Array#sort", "qsort_r")
    right -= holding(right, "block in Object#callback", "qsort_r")
    print(show(found - right))
    report(f"whole stacks: Ruby, planted, {mode}", 100 * share(right, found), "%", at_least=97)


def peer_self_samples(path):
    """By the innermost frame that has a file. rbspy writes one as "LABEL - FILE:LINE"."""
    found = Counter()
    for line in path.read_text().splitlines():
        stack, weight = line.rsplit(" ", 1)
        if labels := re.findall(r"([^;]*) - [^;]*\.rb:", stack):
            found[labels[-1]] += int(weight)
    return found


def own_self_samples(d, pid, found):
    """The same of our stacks, without the classes, which rbspy does not give for Ruby 3.1."""
    rows = d.json("top", "--pid", pid, "--children", "--limit", "0")["rows"]
    in_files = {row["symbol"] for row in rows if row["dso"].endswith(".rb")}
    own = Counter()
    for stack, weight in found.items():
        if names := [name for name in stack if name in in_files]:
            own[re.sub(r"[\w:]+[#.]", "", names[-1])] += weight
    return own


@pytest.mark.parametrize("mode", MODES)
def bench_rdoc(daemon, report, tmp_path, mode):
    d, rbspy = daemon(config=CONFIG), conda("rbspy", "rbspy") / "rbspy"
    with running(d, shapes(mode, "rdoc"), cwd=tmp_path) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "RDoc::RDoc#parse_file"), timeout=60)
        since = now(d)
        run([rbspy, "record", "--pid", process.pid, "--duration", SECONDS, "--rate", "211", "--silent",
             "--format", "collapsed", "--file", tmp_path / "peer", "--raw-file", tmp_path / "raw"], timeout=10 * SECONDS)
        found = stacks(d, process.pid, "--since", since)
    right = holding(whole(found), "_start", "<main>", "Object#main", "Object#rdoc")
    print(found.total(), "samples\n", show(found - right))
    report(f"whole stacks: RDoc, {mode}", 100 * share(right, found), "%", at_least=97)

    own, peer = own_self_samples(d, process.pid, right), peer_self_samples(tmp_path / "peer")
    errors = []
    for name, _ in peer.most_common(10):
        ours, theirs = own[name] / own.total(), peer[name] / peer.total()
        errors.append(abs(ours - theirs) / math.sqrt(theirs * (1 - theirs) * (1 / own.total() + 1 / peer.total())))
        print(f"{name}: {ours:.2%} beside {theirs:.2%}, {errors[-1]:.1f} standard errors")
    report(f"largest difference from rbspy in ten methods, {mode}", max(errors), "standard errors", at_most=3.5)
