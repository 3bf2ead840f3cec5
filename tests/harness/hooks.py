"""pytest hooks: what is collected, in what order, and the last lines of the output."""

import collections
import os
import signal

import pytest

from . import base, bench, steal
from .cmocka import CmockaFile
from .daemon import DaemonFactory
from .guest import KERNELS

TESTS = base.TOP / "tests"
OPTIONAL_SUITES = ("bench", "soak")
# Seconds for a test with its fixtures, by folder. A guest test may have to build the image.
TIMEOUTS = {"guest": 600, "bench": 1800, "soak": 7200}
DEFAULT_TIMEOUT = 180
FIGURES = pytest.StashKey[list]()
TOTALS = pytest.StashKey[str]()


def _folder(path):
    return path.relative_to(TESTS).parts[0] if TESTS in path.parents else None


def pytest_addoption(parser):
    parser.addoption("--suite", choices=OPTIONAL_SUITES, help="run this instead of the tests")
    parser.addoption("--kernel", choices=KERNELS, help="run guest tests on this kernel only")
    parser.addoption("--both-kernels", action="store_true", help="ignore the usually_on marks")
    parser.addoption("--wide", action="store_true", help="also run the tests marked wide")
    parser.addoption("--machine", choices=("host", *KERNELS), help="run only the tests of this machine")


def pytest_configure(config):
    config.stash[FIGURES] = []
    config.pluginmanager.register(steal)
    # A shell starts background jobs with these ignored, and every child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # No test may reach this machine's own profd, or a symbol server, by default.
    os.environ["PROFD_SOCKET"] = "/nonexistent/profd.sock"
    os.environ["DEBUGINFOD_URLS"] = ""
    os.environ.pop("NOTIFY_SOCKET", None)
    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    os.environ["PATH"] += ":/usr/sbin:/sbin"


def pytest_ignore_collect(collection_path, config):
    folder, suite = _folder(collection_path), config.getoption("suite")
    named = {_folder(base.TOP / arg) for arg in config.args}
    if folder is None or folder in named:
        return None
    return (folder != suite if suite else folder in OPTIONAL_SUITES) or None


def pytest_collect_file(file_path, parent):
    if _folder(file_path) == "unit" and file_path.match("unit/test_*.c"):
        return CmockaFile.from_parent(parent, path=file_path)
    return None


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("kernels")
        if not marker and not metafunc.config.getoption("both_kernels"):
            marker = metafunc.definition.get_closest_marker("usually_on")
        metafunc.parametrize("kernel", marker.args if marker else KERNELS)


def _kernel(item):
    return item.callspec.params.get("kernel") if hasattr(item, "callspec") else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if only := config.getoption("kernel"):
        config.hook.pytest_deselected(items=[i for i in items if _kernel(i) not in (None, only)])
        items[:] = [item for item in items if _kernel(item) in (None, only)]
    if not config.getoption("wide"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("wide")])
        items[:] = [item for item in items if not item.get_closest_marker("wide")]
    if machine := config.getoption("machine"):
        items[:] = [item for item in items if (_kernel(item) or "host") == machine]
    # Quick tests first, and one boot for each kernel.
    items.sort(key=lambda item: (_kernel(item) or "", _folder(item.path) != "unit"))
    for item in items:
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(TIMEOUTS.get(_folder(item.path), DEFAULT_TIMEOUT)))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    result = (yield).get_result()
    if not (result.failed and call.when == "call"):
        return
    for name in ("daemon", "module_daemon"):
        factory = getattr(item, "funcargs", {}).get(name)
        if isinstance(factory, DaemonFactory):
            result.sections += [("profd's log", d.log) for d in factory.daemons if d.dir.exists()]


def pytest_terminal_summary(terminalreporter, config):
    if figures := config.stash[FIGURES]:
        terminalreporter.section("figures")
        for line in bench.table(figures):
            terminalreporter.line(line)

    # One outcome for each test: a failed teardown overrides a pass.
    outcomes = {}
    for outcome, categories in (("passed", ["passed"]), ("skipped", ["skipped", "xfailed"]),
                                ("failed", ["failed", "error"])):
        for category in categories:
            for result in terminalreporter.stats.get(category, []):
                outcomes[result.nodeid] = outcome
                if outcome == "skipped":
                    reason = result.wasxfail if category == "xfailed" else result.longrepr[2]
                    terminalreporter.line(
                        f"SKIPPED {result.nodeid}: {reason.removeprefix('Skipped: ')}")
    counts = collections.Counter(outcomes.values())
    config.stash[TOTALS] = ", ".join(f"{counts[o]} {o}" for o in ("passed", "failed", "skipped"))


def pytest_unconfigure(config):
    if TOTALS in config.stash and not config.option.collectonly:
        print(config.stash[TOTALS], flush=True)
