"""Large profiles: they arrive whole, and past a limit or without a client they stop."""

import json
import random
import re
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.planted import plant
from cli.windows import interval, refusal
from harness import VarlinkError

TOP = "io.profd.profile.Top"


@pytest.fixture(scope="module")
def stacks():
    rng = random.Random(3)
    return Counter(";".join(f"f{level}_{rng.randrange(12)}" for level in range(rng.randrange(1, 25)))
                   for _ in range(20000))


@pytest.fixture(scope="module")
def store(stacks, tmp_path_factory):
    rows = [{"comm": "c", "stack": stack, "count": count} for stack, count in stacks.items()]
    return plant(tmp_path_factory.mktemp("limits") / "state", [interval(0, repeat=3, cpu=rows)])


def exchange(d, *requests):
    """Every reply to requests on one connection."""
    with d.connect(timeout=120) as client:
        client.sendall(b"".join(json.dumps(request).encode() + b"\0" for request in requests))
        client.shutdown(socket.SHUT_WR)
        return [json.loads(text) for text in b"".join(iter(lambda: client.recv(65536), b"")).split(b"\0")[:-1]]


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@pytest.mark.sanitize
def test_a_profile_of_many_pieces_arrives_whole(daemon, store, stacks):
    d = daemon("--no-collect", state_dir=store)
    assert len(d.call("io.profd.profile.Profile", more=True)) > 3
    folded = dict(line.rsplit(" ", 1) for line in d.ctl("dump").stdout.splitlines())
    assert folded == {f"c;{stack}": str(3 * count) for stack, count in stacks.items()}


def test_past_the_memory_limit_a_query_is_refused_and_a_smaller_one_is_not(daemon, store):
    d = daemon("--no-collect", state_dir=store, config="[query]\nmemory = 2M\n")
    for words in ["top", "--children"], ["callees", "f0_0"], ["dump"]:
        line = refusal(d.ctl(*words, check=False), 1)
        assert "more than 2.00 MB of memory" in line and "shorter window" in line
    assert d.json("top")["samples"] == 60000


@pytest.mark.sanitize
def test_top_with_children_answers_a_window_whose_stacks_do_not_fit_in_memory(daemon, stacks, tmp_path):
    rows = [{"comm": "c", "stack": stack, "count": count} for stack, count in stacks.items()]
    state = plant(tmp_path / "state", [interval(10 * i, cpu=rows[i::25]) for i in range(25)])
    d = daemon("--no-collect", state_dir=state, config="[query]\nmemory = 2M\n")
    assert "more than 2.00 MB of memory" in refusal(d.ctl("callees", "f0_0", check=False), 1)
    own, through = Counter(), Counter()
    for stack, count in stacks.items():
        own[stack.split(";")[-1]] += count
        through.update(dict.fromkeys(stack.split(";"), count))
    top = d.json("top", "--children", "--limit", "0")
    period = top["total_ns"] // 20000
    assert {row["symbol"]: (row["samples"], row["children_ns"]) for row in top["rows"]} == {
        name: (own[name], count * period) for name, count in through.items()}


def test_a_reply_counts_towards_the_limit_and_the_connection_outlives_the_refusal(daemon, tmp_path):
    rows = [{"cause": "disk", "ns": 1, "stack": ";".join([f"f{i}", *["long_name_" * 20] * 20])} for i in range(1000)]
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [interval(0, waits=rows)]),
               config="[query]\nmemory = 2M\n")
    refused, answered = exchange(d, *({"method": "io.profd.waits.Waits", "parameters": {"limit": n}} for n in (0, 5)))
    assert refused["error"] == "io.profd.daemon.Limit" and "2.00 MB" in refused["parameters"]["message"]
    assert answered["parameters"]["samples"] == 1000


def test_a_crowd_of_greedy_clients_stays_within_the_bound_of_the_small_preset(daemon, store):
    d = daemon("--no-collect", state_dir=store, config="preset = small\n[query]\nmemory = 16M\n")
    before = peak_megabytes(d.pid)
    large = {"method": TOP, "parameters": {"children": True, "limit": 1}}
    bulky = {"method": TOP, "parameters": {"children": True, "limit": 1, "junk": [{}] * 15000}}
    with ThreadPoolExecutor(24) as pool:
        replies = list(pool.map(lambda request: exchange(d, request), [large, bulky] * 12))
    assert [reply["parameters"].get("samples") for reply, in replies] == [60000] * 24
    assert peak_megabytes(d.pid) - before < 16 * 11 / 8 + 20  # Queries and connections, as in docs/queries.md.


def test_past_the_time_limit_a_query_is_refused(daemon, store):
    d = daemon("--no-collect", state_dir=store, config="[query]\ntimeout = 1ms\n")
    assert "'timeout'" in refusal(d.ctl("top", "--children", check=False), 1)


def cpu_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]))


def test_a_query_whose_client_left_is_cancelled(daemon, store):
    d = daemon("--no-collect", state_dir=store)
    question = {"children": True, "limit": 1}

    def cost(ask):
        before = cpu_ticks(d.pid)
        for _ in range(12):
            ask()
        d.call(TOP, question)
        return cpu_ticks(d.pid) - before

    def ask_and_leave():
        with d.connect() as connection:
            connection.sendall(json.dumps({"method": TOP, "parameters": question}).encode() + b"\0")

    assert cost(ask_and_leave) < 0.6 * cost(lambda: d.call(TOP, question))


@pytest.mark.parametrize("method, parameters", [
    ("Top", {"query": 7}), ("Top", {"query": {"since_ns": "1h"}}), ("Top", {"query": {"until_ns": -1}}),
    ("Top", {"query": {"since_ns": 2, "until_ns": 1}}), ("Top", {"query": {"signal": "heat"}}),
    ("Top", {"query": {"pid": 1}}), ("Top", {"query": {"pids": ["1"]}}),
    ("Top", {"query": {"comm": "x" * 5000}}), ("Top", {"sort": "dso"}), ("Top", {"sort": [None]}),
    ("Tree", {}), ("Profile", {}), ("Diff", {"base": []}), ("Diff", {"shift_ns": -1}),
    ("Timeline", {"query": {"since_ns": 0, "until_ns": 2**63 - 1}, "whole_window": True}),
    ("Timeline", {"query": {"since_ns": 0}, "whole_window": True, "step_ns": 10**9}),
])
def test_a_bad_request_is_invalid(module_daemon, store, method, parameters):
    d = module_daemon.daemons[0] if module_daemon.daemons else module_daemon("--no-collect", state_dir=store)
    with pytest.raises(VarlinkError) as failure:
        d.call(f"io.profd.profile.{method}", parameters)
    assert failure.value.error == "io.profd.daemon.Invalid" and failure.value.parameters["message"]
