"""How many stacks of Node are whole and named, and how its functions' shares agree with V8's own profiler."""
import json
import math
from collections import Counter

from harness import require
from live.languages import CONFIG, PROGRAMS, holding, share, show, stacks, steady_stacks, whole

SECONDS = "20"
COLLECTOR = "[garbage collector]"


def bench_planted_loop(daemon, report):
    found = steady_stacks(daemon(config=CONFIG), [require("node"), PROGRAMS / "shapes.js", "calls"], "dispatch", samples=1000)
    right = holding(whole(found), "_start", "main", "calls")
    print(show(found - right))
    report("whole stacks: Node, planted", 100 * share(right, found), "%", at_least=97)


def peer_self_samples(path):
    """The samples in check() of a .cpuprofile, by the innermost function that has a file."""
    profile = json.loads(path.read_text())
    nodes, hits, found = {node["id"]: node for node in profile["nodes"]}, Counter(profile["samples"]), Counter()
    pending = [(profile["nodes"][0], None)]
    while pending:
        node, name = pending.pop()
        frame = node["callFrame"]
        if frame["url"] and (name is not None or frame["functionName"] == "check"):
            name = frame["functionName"].rpartition(".")[2]
        found[name] += hits[node["id"]]
        pending += [(nodes[child], name) for child in node.get("children", ())]
    del found[None]
    return found


def own_self_samples(d, pid, found):
    """The same of our stacks. The peer keeps the collector's time apart from every function."""
    rows = d.json("top", "--pid", pid, "--children", "--limit", "0")["rows"]
    in_files = {row["symbol"] for row in rows if row["dso"].endswith(".js")}
    own = Counter()
    for stack, weight in (holding(found, "check") - holding(found, COLLECTOR)).items():
        name = next(name for name in reversed(stack) if name in in_files)
        own["" if name.startswith("<anonymous") else name.rpartition(".")[2]] += weight
    return own


def bench_typescript_compiler(daemon, report, tmp_path):
    d, node = daemon(config=CONFIG), require("node")
    steady_stacks(d, [node, PROGRAMS / "shapes.js", "split"], "spin", samples=1)
    process = d.spawn([node, "--cpu-prof", f"--cpu-prof-dir={tmp_path}", "--cpu-prof-name=peer", "--cpu-prof-interval=2100",
                       PROGRAMS / "typecheck.js", SECONDS])
    process.wait(300)
    found = stacks(d, process.pid)
    print(show(found - whole(found)))
    report("whole stacks: Node, TypeScript compiler", 100 * share(whole(found), found), "%", at_least=97)

    own, peer = own_self_samples(d, process.pid, whole(found)), peer_self_samples(tmp_path / "peer")
    errors = []
    for name in [name for name, _ in peer.most_common(11) if name][:10]:
        ours, theirs = own[name] / own.total(), peer[name] / peer.total()
        errors.append(abs(ours - theirs) / math.sqrt(theirs * (1 - theirs) * (1 / own.total() + 1 / peer.total())))
        print(f"{name}: {ours:.2%} beside {theirs:.2%}, {errors[-1]:.1f} standard errors")
    report("largest difference from --cpu-prof in ten functions", max(errors), "standard errors", at_most=3.5)
