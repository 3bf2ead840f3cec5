"""Throw-away cgroup v2 directories."""

import contextlib
import errno
import os
import tempfile
from pathlib import Path

import pytest

from . import base


def v2_root():
    """Where cgroup v2 is mounted, which on a hybrid system is not /sys/fs/cgroup."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, target, kind, *_ = line.split()
        if kind == "cgroup2":
            return Path(target)
    pytest.skip("cgroup v2 is not mounted")


class Cgroup:
    """`path` is the directory; `name` is as /proc/PID/cgroup has it, with a leading slash."""

    def __init__(self, path, spawned):
        self.path = path
        self.name = f"/{path.relative_to(v2_root())}"
        self._spawned = spawned

    @classmethod
    def create(cls):
        base.require_root()
        path = Path(tempfile.mkdtemp(prefix="profd-test-", dir=v2_root()))
        path.chmod(0o755)
        return cls(path, [])

    def child(self, name):
        """A cgroup below this one, made if need be. The name may have several levels."""
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return Cgroup(self.path / name, self._spawned)

    @contextlib.contextmanager
    def _joining(self, argv):
        """Yields the command that runs argv inside this cgroup, and the descriptors that it needs."""
        # Opened here, because the child may have dropped privilege by the time it uses them.
        with open(self.path / "cgroup.procs", "wb") as procs, open(base.workload("join_cgroup"), "rb") as program:
            yield ([f"/proc/self/fd/{program.fileno()}", procs.fileno(), *base.as_argv(argv)],
                   [procs.fileno(), program.fileno()])

    def run(self, argv, **options):
        """harness.run() inside this cgroup."""
        __tracebackhide__ = True
        with self._joining(argv) as (command, fds):
            return base.run(command, pass_fds=fds, **options)

    def spawn(self, argv, **options):
        """Start a process inside this cgroup, and return its Popen once the program has been executed."""
        reader, closed_by_exec = os.pipe()
        with open(reader, "rb") as pipe:
            with open(closed_by_exec, "wb"), self._joining(argv) as (command, fds):
                process = base.spawn(command, pass_fds=[*fds, closed_by_exec], **options)
            self._spawned.append(process)
            pipe.read()
        return process

    def cpu_ns(self):
        """The CPU time used here and below, by the kernel's own accounts."""
        stat = dict(line.split() for line in (self.path / "cpu.stat").read_text().splitlines())
        return int(stat["usage_usec"]) * 1000

    def kill(self):
        """Kill everything here and below, and wait until it is gone."""
        (self.path / "cgroup.kill").write_text("1")
        base.wait_until(lambda: "populated 0" in (self.path / "cgroup.events").read_text(),
                        timeout=30, interval=0.01, what=f"{self.path} to empty")
        for process in self._spawned:
            process.poll()

    def remove(self):
        if self.path.exists():
            self.kill()
            base.wait_until(self._try_remove, what=f"{self.path} to be removable")

    def _try_remove(self):
        try:
            for directory, _, _ in os.walk(self.path, topdown=False):
                os.rmdir(directory)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            return False
        return True
