"""Language runtimes, probes and annotate on arm64, cross-compiled and emulated, in one boot."""
import contextlib
import json
import re
import shlex
from pathlib import Path

import pytest
from harness import TOP, require, run, wait_until
from harness.arm64 import Arm64Guest, guest  # noqa: F401
from live.java import SHAPES as JAVA_SHAPES
from live.languages import PROGRAMS, holding, now, share, show, stacks, whole
from live.php import flags as php_flags

PACKAGES = ["openjdk-17-jre-headless", "nodejs", "ruby", "php8.2-cli", "php8.2-opcache"]
# Each program that is loaded again for a new runtime takes the emulated verifier several seconds.
UNUSED = "blockers locks event memory cgroups incidents machine machine_events processes".split()
BASE = "budget = 0\n[symbols]\ntimeout = 5m\n" + "".join(f"[{name}]\nenabled = no\n" for name in UNUSED)
FOR_CPU = BASE + "[cpu]\nfrequency = 199\n[waits]\nenabled = no\n[latency]\nenabled = no\n"
FOR_WAITS = BASE + "[cpu]\nfrequency = 49\n[latency]\nenabled = no\n"
FOR_PROBES = BASE + "[cpu]\nfrequency = 49\n[waits]\nenabled = no\n[latency]\ndefaults = no\n"
PATIENCE = {"timeout": 400, "interval": 3}
TIERS = {"interpreter": ["-Xint"], "C1": ["-Xbatch", "-XX:TieredStopAtLevel=1"],
         "C2": ["-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=500"]}

pytestmark = [pytest.mark.wide, pytest.mark.timeout(1800)]


class CountingGuest(Arm64Guest):
    """Its clock counts instructions, which QEMU can do with one CPU.

    So a busy host does not make profd give up on its readers, and a sample can land on any instruction. QEMU
    otherwise takes an interrupt only after a branch, and so never inside a prologue.
    """

    def __init__(self, kernel):
        super().__init__(kernel, packages=PACKAGES, cpus=1)
        self._config = None

    def use(self, config):
        if config != self._config:
            self._config = config
            self.start_profd(config)

    def _machine(self, args):
        return [*super()._machine(args), "-icount", "shift=3"]


@pytest.fixture(scope="module", params=["6.12"])
def booted(request):
    with contextlib.closing(CountingGuest(request.param)) as guest:
        guest.put(PROGRAMS, "/opt/runtimes")
        yield guest
        guest.finish_test()


def start(guest, argv, *markers, config=FOR_CPU):
    """Starts an endless program, and returns its pid once these frames show in a whole stack."""
    guest.use(config)
    pid = guest.sh(f"{shlex.join(map(str, argv))} >/tmp/output 2>&1 & echo $!").stdout.strip()
    try:
        wait_until(lambda: guest.sh(["kill", "-0", pid]) and holding(whole(stacks(guest, pid)), *markers), **PATIENCE)
    finally:
        print(guest.sh("cat /tmp/output").stdout, show(stacks(guest, pid, "--native")))
    return pid


def sample(guest, pid, *flags, samples=150):
    since = now(guest)

    def enough():
        guest.sh(f"sleep {samples / 150}")
        found = stacks(guest, pid, "--since", since, *flags)
        return found.total() >= samples and found
    return wait_until(enough, timeout=300)


def assert_mostly(found, *frames, least=0.95):
    right = holding(whole(found), *frames)
    print(f"{right.total()} of {found.total()} have {frames[-3:]}; the rest:\n{show(found - right)}")
    assert share(right, found) > least


def assert_split(found, outer, much, little, inner):
    total, tax = (holding(whole(found), *outer, name, inner) for name in (much, little))
    print(f"{total.total()} and {tax.total()} of {found.total()}; the rest:\n{show(found - total - tax)}")
    assert share(total + tax, found) > 0.9
    assert 0.6 < share(total, total + tax) < 0.9


def assert_waits_in(guest, pid, *frames):
    wait_until(lambda: holding(whole(stacks(guest, pid, "--signal", "waits", "--all")), *frames), **PATIENCE)


def test_python_has_a_planted_split(guest):
    pid = start(guest, ["python3", "/opt/runtimes/shapes.py", "split"], "spin")
    assert_split(sample(guest, pid, "--native"), ["_start", "<module>", "main", "split"], "Cart.total", "Cart.tax", "spin")


@pytest.fixture(scope="module")
def classes(booted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    run([require("javac"), "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", "--release", "8", "-d", folder, JAVA_SHAPES])
    return booted.put(folder, "/opt/classes")


def put_newer_jvm(guest, major, classes):
    """Debian 13's JVM needs its C library, so it gets a root of its own with the little that it reads."""
    source = Path(run([TOP / "scripts/sysroot", "arm64", "openjdk-21-jre-headless"],
                      env={"SUITE": "trixie"}, timeout=900).stdout.strip())
    home, root = f"usr/lib/jvm/java-{major}-openjdk-arm64", f"/opt/java{major}"
    for part in ("bin/java", "lib/server/libjvm.so", "lib/server/classes.jsa", "lib/modules", "lib/jvm.cfg-default",
                 *(f"lib/lib{name}.so" for name in ("java", "jli", "jimage", "nio", "net", "zip"))):
        if (source / home / part).exists():
            guest.put(source / home / part, f"{root}/{home}/{part.removesuffix('-default')}")
    for name in ("ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"):
        guest.put(source / "usr/lib/aarch64-linux-gnu" / name, f"{root}/lib/{name}")
    guest.sh(f"cd {root}; mkdir proc opt; mount -t proc proc proc; cp -r {classes} opt")


@pytest.fixture(params=["17", "21"])
def java(request, booted, classes):
    """Gives the command for a shape and options."""
    major = request.param
    chroot = [] if major == "17" else ["chroot", f"/opt/java{major}"]
    if chroot and booted.sh(["test", "-d", chroot[1]], check=False).returncode:
        put_newer_jvm(booted, major, classes)
    return lambda shape, *options: [*chroot, f"/usr/lib/jvm/java-{major}-openjdk-arm64/bin/java", "-XX:-UsePerfData",
                                    "-XX:+UseSerialGC", "-Xmx64m", *options, "-cp", classes, "com.shop.Shapes", shape]


def shapes(*methods):
    return [f"com.shop.Shapes.{method}" for method in methods]


@pytest.mark.parametrize("options", [[], ["-XX:+UseCountedLoopSafepoints"]], ids=["serial", "polled"])
def test_java_has_a_planted_split_in_inlined_methods(guest, java, options):
    pid = start(guest, java("split", *TIERS["C2"], *options), "com.shop.Cart.tax")
    found = sample(guest, pid, "--native", "--thread", "java")
    assert_split(found, shapes("main", "split"), "com.shop.Cart.total", "com.shop.Cart.tax", *shapes("spin"))


@pytest.mark.parametrize("options", [
    *TIERS.values(), [*TIERS["C1"], "-XX:CompileCommand=exclude,*::fibonacci"],
], ids=[*TIERS, "mixed"])
def test_a_java_method_that_is_being_entered_or_left_has_its_callers(guest, java, options):
    pid = start(guest, java("calls", *options), *shapes("fibonacci"))
    found = sample(guest, pid, "--thread", "java", samples=400)
    assert_mostly(found, *shapes("main", "calls"), least=0.97)
    assert not holding(found, *shapes("fibonacci") * 13)


def test_java_has_its_frames_above_a_stub(guest, java):
    pid = start(guest, java("stub", *TIERS["C2"]), *shapes("stub"), "[StubRoutines]")
    assert_mostly(sample(guest, pid, "--thread", "java"), *shapes("main", "stub"), "[StubRoutines]", least=0.9)


def test_node_has_a_planted_split(guest):
    pid = start(guest, ["node", "--single-threaded", "/opt/runtimes/shapes.js", "split"], "Cart.tax", "spin")
    assert_split(sample(guest, pid), ["_start", "<module>", "main", "split"], "Cart.total", "Cart.tax", "spin")


@pytest.mark.parametrize("argv, frames", [
    (["ruby", "--disable-gems", "/opt/runtimes/shapes.rb", "names"],
     ["<main>", "Object#names", "Cart.create", "Shop::Discount#discount", "Object#spin"]),
    (["php8.2", "-n", "/opt/runtimes/php/shapes.php", "regex"], ["{main}", "main", "regex", "preg_match"]),
], ids=["ruby", "php-regex"])
def test_a_shape_has_its_frames_in_order(guest, argv, frames):
    assert_mostly(sample(guest, start(guest, argv, *frames), "--native", samples=80), "_start", *frames, least=0.85)


@pytest.mark.parametrize("mode", ["plain", "tracing_jit"])
def test_php_has_a_planted_split(guest, mode):
    argv = ["php8.2", "-n", "-dzend_extension=opcache", *php_flags(mode), "/opt/runtimes/php/shapes.php", "split"]
    found = sample(guest, start(guest, argv, "Cart::tax", "spin"), "--native")
    assert_split(found, ["_start", "{main}", "main", "split"], "Cart::total", "Cart::tax", "spin")
    assert any("jit" in frame for stack in found for frame in stack) == (mode != "plain")


def test_a_waiting_thread_of_python_and_of_java_has_its_frames(guest, classes):
    python = start(guest, ["python3", "/opt/runtimes/shapes.py", "threads"], "worker", config=FOR_WAITS)
    assert_waits_in(guest, python, "Thread.run", "sleeper")
    guest.end_jobs()
    argv = ["/usr/lib/jvm/java-17-openjdk-arm64/bin/java", "-Xint", "-cp", classes, "com.shop.Shapes", "threads"]

    def parks_with_frames():
        """A thread that parked before the step was loaded keeps the stack that it had, so each try starts anew."""
        found = stacks(guest, start(guest, argv, *shapes("split"), config=FOR_WAITS), "--signal", "waits", "--all")
        guest.end_jobs()
        return holding(whole(found), "java.lang.Thread.run", *shapes("sleeper"), "java.util.concurrent.locks.LockSupport.park")
    wait_until(parks_with_frames, timeout=900)


def cross_compile(source, program, *flags):
    sysroot = run([TOP / "scripts/sysroot", "arm64"]).stdout.strip()
    run([require("clang"), "--target=aarch64-linux-gnu", f"--sysroot={sysroot}", "-fuse-ld=lld", "-O2",
         "-mbranch-protection=standard", *flags, TOP / "tests/workloads" / source, "-o", program])
    return program


@pytest.fixture(scope="module")
def probed(booted, tmp_path_factory):
    return booted.put(cross_compile("probed/shapes.c", tmp_path_factory.mktemp("probed") / "probed"))


def counts(guest, name):
    found = guest.json("latency", name)
    return found["count"], found["unmatched"], found["in_flight"]


@pytest.mark.parametrize("mode, expected", [
    ("tails", dict.fromkeys(["tail_call", "into_library", "through_pointer", "with_switch", "conditional_tail_call",
                             "loops_to_entry", "only_returns"], (100, 0, 0))),
    ("coroutines", {"yields": (200, 2, 0)}),
    ("jumps", {"may_jump": (75, 25, 0)}),
], ids=["tails", "coroutines", "jumps"])
def test_a_probe_counts_each_way_out_of_a_function_and_changes_nothing(guest, probed, mode, expected):
    guest.use(FOR_PROBES)
    unprobed = guest.sh([probed, mode]).stdout
    guest.ctl("probe", "add", *(f"{name}=func:{probed}:{name}" for name in expected), timeout=600)
    assert guest.sh([probed, mode]).stdout == unprobed
    assert {name: counts(guest, name) for name in expected} == expected
    guest.ctl("probe", "remove", "*")


def test_a_function_that_a_probe_could_harm_is_refused(guest, probed):
    guest.use(FOR_PROBES)
    for name, reason in [("holds_data", "data among"), ("authenticates", "cannot probe"), ("spins", "cannot probe")]:
        refusal = guest.ctl("probe", "add", f"func:{probed}:{name}", check=False)
        assert refusal.returncode == 1 and reason in refusal.stderr


def test_annotate_names_what_kernel_code_calls(guest):
    guest.use(FOR_PROBES)
    guest.sh("timeout 5 sh -c 'while :; do echo x >/tmp/f; done' || :")
    texts = [row["text"] for function in guest.json("top", "--dso", "[kernel]", "--limit", "4")["rows"]
             for row in guest.json("annotate", function["symbol"], "--in", "[kernel]")["rows"]]
    print("\n".join(text for text in texts if re.match(r"bl|adrp|\.|ld(add|clr)|cas", text)))
    assert "ret" in texts and any(re.match(r"bl +[a-z_]", text) for text in texts)
    assert not [text for text in texts if text.startswith(".byte")]


def test_a_snapshot_annotates_on_the_host_as_in_the_guest(guest, profctl, public_tmp):
    guest.use(FOR_PROBES)
    program = cross_compile("hot_loop.c", public_tmp / "hot_loop", "-g")
    guest.sh([guest.put(program, str(program)), "2"])
    wait_until(lambda: guest.ctl("annotate", "two_loops", check=False).returncode == 0, **PATIENCE)
    guest.ctl("snapshot", "-o", "/tmp/snapshot")
    (public_tmp / "snapshot").write_bytes(guest.get("/tmp/snapshot"))
    here = json.loads(profctl("--file", public_tmp / "snapshot", "annotate", "two_loops", "--json").stdout)["rows"]
    there = [row["text"] for row in guest.json("annotate", "two_loops")["rows"]]
    # A snapshot has no tables of names, so it shows a call's target as an address.
    assert [text for row, text in zip(here, there, strict=True) if row["text"] != text] == ["bl      rand@plt"]
    assert there[0] == "paciasp" and any("jumps_to" in row for row in here)
    assert max(here, key=lambda row: row["samples"])["line"] in (12, 13)
