"""HotSpot's frames, against tests/workloads/runtimes/Shapes.java."""
import re
import subprocess

import pytest
from harness import run, wait_until
from live.java import SHAPES, Jdk, build_shapes
from live.languages import CONFIG, UNNAMED, holding, now, running, share, show, stacks, versions, whole

# With -Xbatch a thread waits for its code, so that the code is there however loaded the machine is.
TIERS = {
    "interpreter": ["-Xint"],
    "C1": ["-Xbatch", "-XX:TieredStopAtLevel=1"],
    "C2": ["-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=500"],
}
MAIN = "com.shop.Shapes.main"


def shapes(*methods):
    return [f"com.shop.Shapes.{method}" for method in methods]


def line_of(comment):
    return next(number for number, line in enumerate(SHAPES.read_text().splitlines(), 1) if line.endswith(comment))


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return build_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module", params=versions("debian", "8", "11", "20", "21", "22", "23", "24", "25"))
def jdk(request, classes):
    return Jdk(request.param, classes)


def sampled(d, process, *markers, samples=150, thread="java"):
    """Filters for the samples of one thread, from the time that these frames first show in a whole stack."""
    wait_until(lambda: holding(whole(stacks(d, process.pid)), *markers), timeout=30)
    filters = ["--since", now(d), "--thread", thread]
    wait_until(lambda: stacks(d, process.pid, *filters).total() >= samples, timeout=30)
    return filters


def steady(d, argv, *markers, **options):
    with running(d, argv) as process:
        return stacks(d, process.pid, *sampled(d, process, *markers, **options))


def assert_mostly(found, *frames, least=0.95):
    right = holding(whole(found), *frames)
    assert share(right, found) > least, show(found - right)
    assert share(whole(found), found) > 0.97, show(found - whole(found))


@pytest.mark.parametrize("options", [
    *TIERS.values(), [*TIERS["C2"], "-XX:+UseSerialGC"], [*TIERS["C2"], "-XX:+UseSerialGC", "-XX:+UseCountedLoopSafepoints"],
], ids=[*TIERS, "serial", "polled"])
def test_a_planted_split_is_found_with_its_file_and_line(d, jdk, options):
    """The compilers inline both methods. With the last two options, C2 may put most of a loop after its poll."""
    with running(d, jdk.runs("split", options=options)) as process:
        filters = sampled(d, process, "com.shop.Cart.tax", samples=400)
        found = stacks(d, process.pid, *filters)
        lines = d.ctl("top", "--pid", process.pid, *filters, "--sort", "srcline", "--limit", "1").stdout
    total, tax = (holding(whole(found), *shapes("main", "split"), f"com.shop.Cart.{name}", *shapes("spin"))
                  for name in ("total", "tax"))
    assert share(total + tax, found) > 0.93, show(found - total - tax)
    assert 0.65 < share(total, total + tax) < 0.85
    assert f" Shapes.java:{line_of('// the loop')} " in lines


@pytest.mark.parametrize("tier", TIERS)
def test_a_method_that_is_being_entered_or_left_has_its_callers(d, jdk, tier):
    found = steady(d, jdk.runs("calls", options=TIERS[tier]), "com.shop.Shapes.fibonacci", samples=300)
    assert_mostly(found, *shapes("main", "calls"), least=0.97)


@pytest.mark.parametrize("shape, frames", [
    ("names", ["com.shop.Shapes$$Lambda.run", *shapes("lambda$names$0", "größe", "spin")]),
    ("extension", ["java.util.zip.Deflater.deflate", "deflate"]),
    ("callback", [*shapes("callBack"), "Java_com_shop_Shapes_callBack", *shapes("compare", "spin")]),
])
def test_each_shape_has_its_frames_in_order(d, jdk, shape, frames):
    found = steady(d, jdk.runs(shape, options=TIERS["C1"]), frames[-2])
    assert_mostly(found, *shapes("main", shape), *frames, least=0.8)
    assert not [frame for stack in holding(found, MAIN) for frame in stack if re.search(r"shop.*0x|\[jit", frame)]


def test_a_stub_is_a_frame_under_the_method_that_calls_it(d, jdk):
    found = steady(d, jdk.runs("stub", options=TIERS["C2"]), *shapes("stub"), "[StubRoutines]")
    assert_mostly(found, *shapes("main", "stub"), "[StubRoutines]", least=0.6)


def test_a_deep_stack_has_every_frame_and_one_too_deep_is_marked(d, jdk):
    found = holding(steady(d, jdk.runs("deep"), "com.shop.Shapes.spin"), *shapes("spin"))
    assert_mostly(found, MAIN, *shapes("recurse") * 201)
    assert not holding(found, *shapes("recurse") * 202)
    with running(d, jdk.runs("bottomless")) as process:
        cut = wait_until(lambda: holding(stacks(d, process.pid), *shapes("recurse", "spin")), timeout=30)
    assert {stack[0] for stack in cut} == {"[truncated]"}


def test_a_frame_that_awaits_deoptimization_keeps_its_inlined_method(d, jdk):
    """Compiled code of optimistic(), with a call to invalidate() from voided(), lies under the loop."""
    options = [*TIERS["C1"], "-XX:CompileCommand=dontinline,*::invalidate"]
    found = steady(d, jdk.runs("deoptimized", options=options), "com.shop.Shapes.spin")
    assert_mostly(found, *shapes("main", "deoptimized", "optimistic", "voided", "invalidate", "spin"), least=0.9)


def test_a_blocked_thread_has_its_own_frames(d, jdk):
    with running(d, jdk.runs("threads")) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid, "--signal", "waits", "--all")), "java.lang.Thread.run",
                                   *shapes("sleeper"), "java.util.concurrent.locks.LockSupport.park"), timeout=30)


@pytest.mark.wide
@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("version", ["21", "22", "23", "24", "25"])
def test_a_virtual_thread_has_the_frames_that_it_left_in_the_heap(d, classes, version, tier):
    argv = Jdk(version, classes).runs("virtual", options=TIERS[tier])
    found = holding(steady(d, argv, "com.shop.Shapes.spin", thread="ForkJoinPool*", samples=300), *shapes("spin"))
    assert_mostly(found, "java.util.concurrent.ForkJoinWorkerThread.run", "jdk.internal.vm.Continuation.enter",
                  *shapes("request"), *shapes("yielding") * 41, least=0.97)
    assert not holding(found, *shapes("yielding") * 42)


def test_a_class_that_takes_the_place_of_an_unloaded_one_never_gets_its_name(d, jdk):
    with running(d, jdk.runs("replaced", options=["-Xint", "-Xmx16m", "-XX:+UseSerialGC"])) as process:
        found = stacks(d, process.pid, *sampled(d, process, "com.shop.Two.run", samples=400))
    for name, other in (("One", "Two"), ("Two", "One")):
        assert holding(found, *shapes(f"load{name}"), f"com.shop.{name}.run")
        assert not holding(found, *shapes(f"load{name}"), f"com.shop.{other}.run")


def test_javac_has_whole_stacks_while_it_warms_up(d, jdk, tmp_path):
    with running(d, jdk.runs_javac(tmp_path), stdin=subprocess.PIPE) as process:
        found = stacks(d, process.pid, *sampled(d, process, "Compile.main", samples=800))
    assert_mostly(found, "JavaMain", "Compile.main", least=0.97)


@pytest.mark.timing
def test_a_process_that_lives_300_ms_has_names(d, jdk):
    steady(d, jdk.runs("split"), "com.shop.Shapes.spin", samples=1)
    process = d.spawn(jdk.runs("split", "0.3"))
    process.wait(30)
    found = stacks(d, process.pid)
    assert holding(whole(found), *shapes("main", "split", "spin")).total() > 20, show(found)
    assert share(holding(found, UNNAMED), found) < 0.25


def test_a_process_that_started_before_profd_has_frames(daemon, cgroup, classes):
    jdk = Jdk("debian", classes)
    process = cgroup.spawn(jdk.runs("split"))
    wait_until(lambda: cgroup.cpu_ns() > 3e8)
    d = daemon(config=CONFIG)
    wait_until(lambda: holding(whole(stacks(d, process.pid)), *shapes("main", "split", "spin")), timeout=30)
    (entry,) = d.json("status")["symbols"]["runtimes"]
    assert (entry["name"], entry["version"], entry["unsupported"]) == ("HotSpot", jdk.version, None)


def test_an_unknown_version_keeps_its_native_stacks(d, classes, tmp_path):
    jdk = Jdk("debian", classes)
    run(["cp", "-rs", jdk.bin.parent, tmp_path / "jdk"])
    for name in ("bin/java", "lib/server/libjvm.so"):
        copy = tmp_path / "jdk" / name
        content = copy.read_bytes()
        copy.unlink()
        copy.write_bytes(re.sub(rb"Server VM \(\d\d\.", b"Server VM (47.", content))
        copy.chmod(0o755)
    jdk.bin = tmp_path / "jdk/bin"
    with running(d, jdk.runs("split")) as process:
        wait_until(lambda: [entry for entry in d.json("status")["symbols"]["runtimes"]
                            if entry["version"].startswith("47.") and entry["unsupported"]], timeout=30)
        wait_until(lambda: stacks(d, process.pid, "--thread", "java").total() > 200, timeout=30)
        assert not holding(stacks(d, process.pid), MAIN)
