"""PHP's frames, against the scripts in tests/workloads/runtimes/php."""
from pathlib import Path

import pytest
from harness import require, wait_until
from harness.conda import conda
from live.languages import (CONFIG, PROGRAMS, UNNAMED, holding, marked_line, now, running, share, show,
                            source_lines, stacks, steady_stacks, versions, whole)
from live.php import SETTINGS, flags, serving

SHAPES = PROGRAMS / "php/shapes.php"


class Php:
    def __init__(self, version):
        self.version = version
        self.path = require("php") if version == "debian" else conda(f"php-{version}", f"php={version}") / "php"

    def runs(self, *arguments, mode="plain"):
        # Debian's configuration loads opcache, and from 8.5 it is built in.
        load = ["-dzend_extension=opcache"] if self.version in ("8.0", "8.1") else []
        return [self.path, *load, *flags(mode), SHAPES, *arguments]


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


@pytest.fixture(scope="module", params=versions("debian", "8.0", "8.1", "8.5"))
def php(request):
    return Php(request.param)


@pytest.mark.parametrize("mode", SETTINGS)
def test_a_planted_split_between_two_methods_is_found(d, php, mode):
    found = steady_stacks(d, php.runs("split", mode=mode), "spin", samples=400, flags=["--native"])
    total, tax = (holding(whole(found), "_start", "{main}", "main", "split", name, "spin")
                  for name in ("Cart::total", "Cart::tax"))
    assert share(total + tax, found) > 0.97, show(found - total - tax)
    assert 0.65 < share(total, total + tax) < 0.85
    assert any("jit" in frame for stack in found for frame in stack) == mode.endswith("jit"), show(found)


@pytest.mark.parametrize("shape, frames, least", [
    ("names", ["größe", "spin"], 0.97),
    ("magic", ["Cart::__call", "spin"], 0.97),
    ("anonymous", [f"{{closure:shapes.php:{marked_line(SHAPES, 'closure')}}}", "class@anonymous::run", "spin"], 0.95),
    ("evaluated", [f"{{file:shapes.php({marked_line(SHAPES, 'eval')}) : eval()'d code}}", "spin"], 0.9),
    ("generator", ["iterator_to_array", "outer", "middle", "numbers", "spin"], 0.95),
    ("callback", ["usort", "compare", "spin"], 0.95),
    ("short_callbacks", ["array_map"], 0.7),
    ("deep", ["recurse"] * 61 + ["spin"], 0.95),
    ("extension", ["openssl_pbkdf2", "PKCS5_PBKDF2_HMAC"], 0.8),
    ("regex", ["preg_match"], 0.95),
    ("collector", ["gc_collect_cycles", "[garbage collector]"], 0.9),
])
def test_each_shape_has_its_frames_in_order(d, php, shape, frames, least):
    found = steady_stacks(d, php.runs(shape), frames[0])
    right = holding(whole(found), "_start", "{main}", "main", shape, *frames)
    assert share(right, found) > least, show(found - right)
    assert share(holding(whole(found), "{main}", "main"), found) > 0.97, show(found - right)


def test_a_fiber_is_under_the_function_that_resumed_it(d, php):
    if php.version == "8.0":
        pytest.skip("fibers came with PHP 8.1")
    found = steady_stacks(d, php.runs("fiber"), "spin")
    started, resumed = (holding(whole(found), "{main}", "main", "fiber", name, "in_fiber", "spin")
                        for name in ("Fiber::start", "Fiber::resume"))
    assert started and resumed and share(started + resumed, found) > 0.9, show(found - started - resumed)


def test_samples_are_on_the_lines_that_run(d, php):
    with running(d, php.runs("split")) as process:
        wait_until(lambda: holding(stacks(d, process.pid), "spin").total() > 200, timeout=30)
    lines = source_lines(d, process.pid, "spin")
    loop, body = (lines[f"shapes.php:{marked_line(SHAPES, mark)}"] for mark in ("loop", "body"))
    assert body > loop > 0 and loop + body > 0.97 * lines.total(), lines


@pytest.mark.parametrize("mode", ["plain", "function_jit"])
def test_a_blocked_process_has_frames(d, php, mode):
    with running(d, php.runs("blocked", mode=mode)) as process:
        wait_until(lambda: holding(whole(stacks(d, process.pid, "--signal", "waits", "--all")),
                                   "_start", "{main}", "blocked", "array_map", "sleeper", "sleep"), timeout=30)


@pytest.mark.timing
def test_a_process_that_lives_300_ms_has_names(d, php):
    steady_stacks(d, php.runs("split"), "spin", samples=1)
    process = d.spawn(php.runs("names", "0.3"))
    process.wait(30)
    found = stacks(d, process.pid)
    assert holding(whole(found), "names", "größe", "spin").total() > 30
    assert share(holding(found, UNNAMED), found) < 0.25


def served_stacks(server, marker, samples):
    wait_until(lambda: holding(whole(server.stacks()), marker).total() > 20, timeout=30)
    since = now(server.d)
    wait_until(lambda: server.stacks("--since", since).total() >= samples, timeout=30)
    return server.stacks("--since", since)


@pytest.mark.parametrize("mode", ["plain", "opcache"])
def test_a_page_under_fpm_has_whole_stacks(d, mode):
    with serving(d, mode, "page.php") as server:
        found = served_stacks(server, "Parsedown::text", 500)
    assert holding(found, "{main}", "array_map", "article", "Parsedown::text")
    assert holding(found, "{main}", r"Twig\Environment::render")
    assert bool(holding(found, "{main}", "[compiler]")) or mode == "opcache"
    assert share(whole(found), found) > 0.9, show(found - whole(found))


def test_a_function_that_takes_the_address_of_an_earlier_requests_never_gets_its_name(d):
    with serving(d, "plain", "east.php", "east.php", "west.php") as server:
        found = served_stacks(server, "under_west", 500)
    east, west = holding(found, "under_east"), holding(found, "under_west")
    assert 0.55 < share(east, east + west) < 0.78
    assert share(holding(found, UNNAMED), found) < 0.1


def test_a_process_that_started_before_profd_has_frames(daemon, cgroup):
    process = cgroup.spawn(Php("debian").runs("split", mode="tracing_jit"))
    wait_until(lambda: cgroup.cpu_ns() > 2e8)
    d = daemon(config=CONFIG)
    wait_until(lambda: holding(whole(stacks(d, process.pid)), "split", "Cart::total", "spin"), timeout=30)
    assert [(entry["name"], entry["unsupported"]) for entry in d.json("status")["symbols"]["runtimes"]] == [("PHP", None)]


def test_an_unknown_version_keeps_its_native_stacks(d, tmp_path):
    future = tmp_path / "php"
    future.write_bytes(Path(require("php")).read_bytes().replace(b"X-Powered-By: PHP/8", b"X-Powered-By: PHP/9"))
    future.chmod(0o755)
    with running(d, [future, "-n", SHAPES, "split"]) as process:
        entry, = wait_until(lambda: [entry for entry in d.json("status")["symbols"]["runtimes"]
                                     if entry["version"].startswith("9.")], timeout=30)
        wait_until(lambda: holding(whole(stacks(d, process.pid)), "execute_ex").total() > 50, timeout=30)
    assert "8.0 to 8.5" in entry["unsupported"]
    for command in ("status", "doctor", "symbols"):
        assert f"has only native frames: {entry['unsupported']}" in d.ctl(command, check=False).stdout
    assert not holding(stacks(d, process.pid), "spin")
