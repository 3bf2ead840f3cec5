"""V8's frames, against tests/workloads/runtimes/shapes.js."""
import re
import shutil
from pathlib import Path

import pytest
from harness import require, run, wait_until
from harness.conda import conda
from live.languages import (CONFIG, PROGRAMS, UNNAMED, holding, marked_line, now, running, share, show, stacks,
                            steady_stacks, versions, whole)

SHAPES = PROGRAMS / "shapes.js"
TIERS = {"interpreted": ["--jitless"],
         "baseline": ["--sparkplug", "--always-sparkplug", "--no-opt", "--no-maglev"],
         "maglev": ["--maglev", "--no-turbofan"],
         "optimized": []}


@pytest.fixture(scope="module", params=versions("debian", "18", "20", "22", "24", "26"))
def node(request):
    if request.param == "debian":
        return require("node")
    return conda(f"node-{request.param}", f"nodejs={request.param}") / "node"


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


@pytest.fixture(scope="module")
def records_positions(node):
    """Whether Maglev says where it is between calls, which that of Node 24 does not."""
    return not run([node, "--version"]).stdout.startswith("v24.")


def line_of(mark):
    return f"shapes.js:{marked_line(SHAPES, mark)}"


@pytest.mark.parametrize("tier", TIERS)
def test_a_planted_split_between_two_methods_is_found_with_its_lines(d, node, records_positions, tier):
    flags = TIERS[tier]
    if run([node, "--maglev", "-e", ""], check=False).returncode:
        if tier == "maglev":
            pytest.skip("this build of Node has no Maglev")
        flags = [flag for flag in flags if flag != "--no-maglev"]
    with running(d, [node, *flags, SHAPES, "split"]) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "spin").total() > 100, timeout=30)
        since = now(d)
        wait_until(lambda: stacks(d, process.pid, "--since", since).total() >= 400, timeout=30)
    found = holding(stacks(d, process.pid, "--since", since), "main")
    total, tax = (holding(whole(found), "<module>", "main", "split", name, "spin") for name in ("Cart.total", "Cart.tax"))
    assert share(total + tax, found) > 0.9, show(found - total - tax)
    assert 0.65 < share(total, total + tax) < 0.85
    rows = d.json("top", "--pid", process.pid, "--since", since, "--sort", "srcline", "--children", "--limit", "200")["rows"]
    lines = {row["srcline"].rpartition("/")[2]: row["children_percent"] for row in rows}
    assert lines[line_of("spin" if records_positions or tier != "maglev" else "start of spin")] > 80
    assert 60 < lines[line_of("total")] < 85 and 60 < lines[line_of("split")] < 85


@pytest.mark.parametrize("shape, frames, least", [
    ("names", ["main", "names", "Order", "Order.größe", "Till.open", "spin"], 0.9),
    ("generator", ["main", "generator", "next", "numbers", "spin"], 0.9),
    ("promises", ["handler", "spin"], 0.9),
    ("deep", ["main", "deep", *["recurse"] * 301, "spin"], 0.9),
    ("callback", ["main", "callback", "sort", "compare", "spin"], 0.9),
    ("lookups", ["main", "lookups", "lookUp"], 0.9),
    ("json", ["main", "json", "parse"], 0.7),
    ("regex", ["main", "regex", "[regex engine]"], 0.9),
    ("collector", ["main", "collector", "[garbage collector]"], 0.9),
    ("wasm", ["main", "wasm", "[WebAssembly]"], 0.9),
])
def test_each_shape_has_its_frames_in_order(d, node, records_positions, shape, frames, least):
    flags = ["--expose-gc", "--single-threaded", *([] if records_positions else ["--no-maglev-inlining"])]
    # Node's own start also parses, matches and collects.
    found = steady_stacks(d, [node, *flags, SHAPES, shape], *frames, samples=300)
    right = holding(whole(found), *frames)
    assert share(right, found) > least, show(found - right)
    assert share(whole(found), found) > 0.95, show(found - whole(found))


def test_a_function_that_has_no_frame_yet_keeps_its_inlined_caller(d, node):
    found = steady_stacks(d, [node, SHAPES, "calls"], "dispatch", samples=400)
    leaves = holding(found, "tiny")
    right = holding(leaves, "main", "calls", "dispatch", "tiny")
    assert share(leaves, found) > 0.1
    assert share(right, leaves) > 0.95, show(leaves - right)


def test_a_worker_and_the_thread_that_waits_have_their_own_frames(d, node):
    with running(d, [node, SHAPES, "threads"]) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "worker", "Cart.total", "spin").total() > 50, timeout=30)
        assert not holding(stacks(d, process.pid), "online", "spin")
        wait_until(lambda: holding(whole(stacks(d, process.pid, "--signal", "waits", "--all")), "online", "sleeper", "wait"),
                   timeout=30)


def test_a_thread_that_waits_has_all_of_a_deep_stack(d, node):
    steady_stacks(d, [node, SHAPES, "split"], "spin", samples=1)
    with running(d, [node, SHAPES, "asleep"]) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid, "--signal", "waits", "--all")),
                                   "main", *["descend"] * 151, "sleeper"), timeout=30)


def test_a_function_that_takes_the_address_of_a_freed_one_never_gets_its_name(d, node):
    found = steady_stacks(d, [node, "--expose-gc", "--stress-compaction", SHAPES, "replaced"], "underOdd", samples=500)
    assert holding(found, "even", "underEven") and holding(found, "odd", "underOdd")
    assert not holding(found, "even", "underOdd") + holding(found, "odd", "underEven")


def test_the_typescript_compiler_has_whole_stacks(d, node):
    found = steady_stacks(d, [node, PROGRAMS / "typecheck.js", "Infinity"], "check", "createProgram", samples=600)
    assert share(whole(found), found) > 0.95, show(found - whole(found))
    checking = holding(whole(found), "createProgram") + holding(whole(found), "getPreEmitDiagnostics")
    assert checking and holding(checking, "<module>", "check") == checking


def test_a_module_is_named_by_its_path(d, node, tmp_path):
    module = tmp_path / "two words.mjs"
    module.write_text("class Shelf {\n  count() { for (;;); }\n}\n[1].map(() => new Shelf().count());\n")
    with running(d, [node, module]) as process:
        wait_until(lambda: holding(stacks(d, process.pid), "<module>", "<anonymous:4>", "Shelf.count").total() > 20, timeout=30)
    rows = d.json("top", "--pid", process.pid, "--sort", "srcline")["rows"]
    assert any(row["srcline"].endswith("two words.mjs:2") for row in rows), rows


@pytest.mark.parametrize("megabytes, name", [(24, "Shelf.count"), (40, "count")])
def test_a_large_bundle_has_names(d, node, tmp_path, megabytes, name):
    bundle = tmp_path / "bundle.js"
    bundle.write_text(f"// {'x' * 1020}\n" * 1024 * megabytes + "class Shelf { count() { for (;;); } }\nnew Shelf().count();\n")
    with running(d, [node, bundle]) as process:
        wait_until(lambda: holding(stacks(d, process.pid), "<module>", name).total() > 20, timeout=30)


@pytest.mark.timing
def test_a_process_that_lives_300_ms_has_names(d, node):
    steady_stacks(d, [node, SHAPES, "split"], "spin", samples=1)
    process = d.spawn([node, SHAPES, "names", "0.3"])
    process.wait(30)
    found = holding(stacks(d, process.pid), "main")
    assert holding(whole(found), "names", "Till.open", "spin").total() > 30
    assert share(holding(found, UNNAMED), found) < 0.25


def test_a_process_that_started_before_profd_has_frames(daemon, cgroup):
    process = cgroup.spawn([require("node"), SHAPES, "split"])
    wait_until(lambda: cgroup.cpu_ns() > 3e8)
    d = daemon(config=CONFIG)
    wait_until(lambda: holding(whole(stacks(d, process.pid)), "split", "Cart.total", "spin"), timeout=30)
    assert [(entry["name"], entry["unsupported"]) for entry in d.json("status")["symbols"]["runtimes"]] == [("V8", None)]


def test_a_build_that_does_not_describe_its_objects_keeps_native_stacks(daemon, tmp_path):
    library = re.search(r"=> (\S*/libnode\S*)", run(["ldd", require("node")]).stdout)
    node = Path(shutil.copy(require("node"), tmp_path))
    changed = Path(shutil.copy(library[1], tmp_path)) if library else node
    changed.write_bytes(changed.read_bytes().replace(b"v8dbg_TaggedSize\0", b"v8dbg_TaggedGone\0"))
    d = daemon(config=CONFIG)
    with running(d, [node, SHAPES, "split"], env={"LD_LIBRARY_PATH": str(tmp_path)}) as process:
        entry, = wait_until(lambda: d.json("status")["symbols"]["runtimes"], timeout=30)
        assert entry["unsupported"] == "this build does not describe its objects"
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "_start", "node::Start").total() > 100, timeout=30)
    assert not holding(stacks(d, process.pid), "spin")
