"""How many stacks of Node are whole and named, and how its functions' shares agree with V8's own profiler."""
import json
import math
from collections import Counter

import pytest
from harness import require
from live.languages import CONFIG, PROGRAMS, holding, share, show, stacks, steady_stacks, whole

CPU_SECONDS = "8"
COLLECTOR = "[garbage collector]"


def bench_planted_loop(daemon, report):
    found = steady_stacks(daemon(config=CONFIG), [require("node"), PROGRAMS / "shapes.js", "calls"], "dispatch", samples=1000)
    right = holding(whole(found), "_start", "main", "calls")
    print(show(found - right))
    report("whole stacks: Node, planted", 100 * share(right, found), "%", at_least=97)


def peer_self_samples(path, root):
    """The samples under `root` in a .cpuprofile, by the innermost function that has a file."""
    profile = json.loads(path.read_text())
    nodes, hits, found = {node["id"]: node for node in profile["nodes"]}, Counter(profile["samples"]), Counter()
    pending = [(profile["nodes"][0], None)]
    while pending:
        node, name = pending.pop()
        frame = node["callFrame"]
        if frame["url"] and (name is not None or frame["functionName"] == root):
            name = frame["functionName"].rpartition(".")[2]
        found[name] += hits[node["id"]]
        pending += [(nodes[child], name) for child in node.get("children", ())]
    del found[None]
    return found


def own_self_samples(d, pid, root):
    """The same of our stacks. The peer keeps the collector's time apart from every function."""
    rows = d.json("top", "--pid", pid, "--children", "--limit", "0")["rows"]
    in_files = {row["symbol"] for row in rows if row["dso"].endswith(".js")}
    in_files -= {row["symbol"] for row in rows if row["dso"] == "[javascript]"}
    found, own = whole(stacks(d, pid)), Counter()
    for stack, weight in (holding(found, root) - holding(found, COLLECTOR)).items():
        name = next(name for name in reversed(stack) if name in in_files)
        own["" if name.startswith("<anonymous") else name.rpartition(".")[2]] += weight
    return own


def beside_peer(daemon, folder, *argv):
    """Runs Node under both profilers. Returns the daemon, the pid and the peer's file."""
    d, node = daemon(config=CONFIG.replace("499", "1499")), require("node")
    steady_stacks(d, [node, PROGRAMS / "shapes.js", "split"], "spin", samples=1)
    process = d.spawn([node, "--cpu-prof", f"--cpu-prof-dir={folder}", "--cpu-prof-name=peer", "--cpu-prof-interval=700", *argv])
    process.wait(300)
    return d, process.pid, folder / "peer"


def bench_typescript_compiler(daemon, report):
    found = steady_stacks(daemon(config=CONFIG), [require("node"), PROGRAMS / "typecheck.js", "Infinity"], "check", samples=4000)
    print(show(found - whole(found)))
    report("whole stacks: Node, TypeScript compiler", 100 * share(whole(found), found), "%", at_least=97)


@pytest.mark.parametrize("what, function, argv", [
    ("an inlined loop", "spin", [PROGRAMS / "shapes.js", "split"]),
    ("a loop that calls builtins", "lookUp", ["--no-turbo-inlining", PROGRAMS / "shapes.js", "lookups"]),
], ids=["inlined", "builtins"])
def bench_one_function_has_all_the_time(daemon, report, tmp_path, what, function, argv):
    """The peer gives much of it to the function's callers."""
    d, pid, path = beside_peer(daemon, tmp_path, *argv, "4")
    own, peer = own_self_samples(d, pid, "main"), peer_self_samples(path, "main")
    report(f"Node: self time of {what}, planted as 100%", 100 * own[function] / own.total(), "%", at_least=97,
           peer=("--cpu-prof", 100 * peer[function] / peer.total()))


def bench_heaviest_functions(daemon, report, tmp_path):
    """This has no target, because the planted cases show that the peer moves time from callees to callers."""
    d, pid, path = beside_peer(daemon, tmp_path, PROGRAMS / "typecheck.js", CPU_SECONDS)
    own, peer = own_self_samples(d, pid, "check"), peer_self_samples(path, "check")
    errors = []
    for name in [name for name, _ in peer.most_common(11) if name][:10]:
        ours, theirs = own[name] / own.total(), peer[name] / peer.total()
        errors.append(abs(ours - theirs) / math.sqrt(theirs * (1 - theirs) * (1 / own.total() + 1 / peer.total())))
        print(f"{name}: {ours:.2%} beside {theirs:.2%}, {errors[-1]:.1f} standard errors")
    report("Node: largest difference from --cpu-prof in ten functions", max(errors), "standard errors")
