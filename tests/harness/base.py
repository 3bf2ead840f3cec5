"""Paths, and running programs."""

import ctypes
import os
import pwd
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / os.environ.get("BUILD", "build")

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|SUMMARY: \w+Sanitizer|: runtime error: ")
CRASH_SIGNALS = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV,
                 signal.SIGSYS, signal.SIGTRAP}
WAITED, KILLED_AFTER = "waited ", "killed after "  # How the failures of patience begin.
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def built(relative):
    """The path of something in the build folder. Its absence is a failure, not a skip."""
    path = BUILD / relative
    if not path.exists():
        pytest.fail(f"{path} is not built: run `make test-programs`", pytrace=False)
    return path


def workload(name):
    """The program built from tests/workloads/NAME.c."""
    return built(f"tests/workloads/{name}")


def tool(name):
    """The program built from tests/tools/NAME.c or tests/bench/NAME.c."""
    bench = BUILD / "tests/bench" / name
    return bench if bench.exists() else built(f"tests/tools/{name}")


def require(program):
    """The path of a program on PATH; skips the test if there is none."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def require_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def wait_until(condition, timeout=10, interval=0.05, what=None):
    """Poll until condition() is true, and return that value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"{WAITED}{timeout} s for {what or 'a condition'}; last value: {value!r}")
        time.sleep(interval)
    return value


def public_directory():
    """A new directory that every user can enter, with a path short enough for a socket."""
    path = Path(tempfile.mkdtemp(prefix="profd-test-", dir="/tmp"))
    path.chmod(0o755)
    return path


def die_with_parent():
    """For preexec_fn: leave nothing running if pytest is killed."""
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def describe(result):
    command = result.args if isinstance(result.args, str) else shlex.join(result.args)
    parts = [f"`{command}` exited with {result.returncode}"]
    for name in ("stdout", "stderr"):
        if output := getattr(result, name):
            parts.append(f"--- {name}\n{output[-6000:]}")
    return "\n".join(parts)


def as_argv(command):
    """A string is a bash script."""
    return ["bash", "-ec", command] if isinstance(command, str) else command


def _prepare(argv, user=None, groups=(), env=None, text=True, **options):
    if user is not None:
        account = pwd.getpwnam(user) if isinstance(user, str) else pwd.getpwuid(user)
        options.update(user=account.pw_uid, group=account.pw_gid, extra_groups=list(groups))
        options.setdefault("cwd", "/")
    if env:
        merged = {**os.environ, **env}
        options["env"] = {name: str(value) for name, value in merged.items() if value is not None}
    if text:
        options.update(encoding="utf-8", errors="surrogateescape")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return [os.fsdecode(arg) if isinstance(arg, bytes) else str(arg) for arg in as_argv(argv)], options


def spawn(argv, **options):
    """subprocess.Popen, with argv, user, groups, env and text as for run()."""
    argv, options = _prepare(argv, **options)
    return subprocess.Popen(argv, **options)


def run(argv, check=True, timeout=None, **options):
    """subprocess.run, capturing text. A string is a bash script.

    `env` adds to the environment (None removes a variable); `user` and `groups` drop privilege.
    """
    __tracebackhide__ = True
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    argv, options = _prepare(argv, **options)
    result = subprocess.run(argv, timeout=timeout, check=False, **options)
    if check and result.returncode != 0:
        pytest.fail(describe(result))
    return result


def run_product(argv, **options):
    """run(), but a crash or a sanitizer's report fails the test even with check=False."""
    __tracebackhide__ = True
    result = run(argv, **options)
    if -result.returncode in CRASH_SIGNALS or SANITIZER_REPORT.search(str(result.stderr)):
        pytest.fail(describe(result))
    return result
