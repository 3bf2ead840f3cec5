"""Running profd and profctl on the host, where profd may only watch a test's own cgroup."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from . import base


class VarlinkError(Exception):
    def __init__(self, error, parameters):
        super().__init__(error, parameters)
        self.error = error
        self.parameters = parameters


def profctl(*args, **options):
    """Run profctl; the options are those of harness.run()."""
    __tracebackhide__ = True
    if options.get("user") is None:
        return base.run_product([base.built("profctl"), *args], **options)
    # Another user may not be able to reach the build folder. profctl may start the profd beside it.
    directory = base.public_directory()
    try:
        for program in ("profctl", "profd"):
            shutil.copy(base.built(program), directory)
        return base.run_product([directory / "profctl", *args], **options)
    finally:
        shutil.rmtree(directory)


class Daemon:
    """One profd with its own socket, store and configuration."""

    def __init__(self, cgroup, flags, config="", state_dir=None, **options):
        self.cgroup = cgroup
        self.flags = flags
        self.dir = base.public_directory()
        self.socket = self.dir / "profd.sock"
        self.state_dir = Path(state_dir or self.dir / "state")
        self.config = self.dir / "profd.conf"
        self.process = None
        self._options = options
        self._log = self.dir / "profd.log"
        self._log.touch()
        self.config.write_text(config)
        if state_dir is None:
            self.state_dir.mkdir()
            if options.get("user") is not None:
                for directory in (self.dir, self.state_dir):
                    shutil.chown(directory, options["user"])

    @property
    def argv(self):
        """The command line. Every profd that a test starts on the host gets it from here."""
        flags = [str(flag) for flag in self.flags]
        for flag in flags:
            name = flag.partition("=")[0]
            if len(name) > 2 and "--only-cgroup".startswith(name):
                raise ValueError("the harness sets --only-cgroup; pass cgroup=cgroup.child(...)")
        program = base.built("profd")
        if self._options.get("user") is not None:
            program = shutil.copy(program, self.dir)
        scope = [] if "--no-collect" in flags[:1] else ["--only-cgroup", self.cgroup.path]
        return [program, *scope, "--config", self.config, "--socket", self.socket,
                "--state-dir", self.state_dir, *flags]

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """All that it has printed, over every start."""
        return self._log.read_text(errors="replace")

    def _spawn_options(self):
        options = dict(self._options, preexec_fn=base.die_with_parent)
        return [*options.pop("wrapper", ()), *self.argv], options

    def start(self, wait=True):
        assert self.process is None, "profd is running already"
        argv, options = self._spawn_options()
        with self._log.open("ab") as log:
            self.process = base.spawn(argv, stdout=log, stderr=log, **options)
        if wait:
            base.wait_until(self._ready, timeout=60, interval=0.02, what="profd to start")
        return self

    def _ready(self):
        if (status := self.process.poll()) is not None:
            self.process = None
            pytest.fail(f"profd exited with {status} while starting:\n{self.log}", pytrace=False)
        return self.socket.exists() and self.ctl("status", check=False).returncode == 0

    def run_to_exit(self, timeout):
        argv, options = self._spawn_options()
        return base.run_product(argv, check=False, timeout=timeout, **options)

    def wait(self, timeout=30):
        """Wait for it to exit by itself, and return its status for the test to judge."""
        status = self.process.wait(timeout)
        self.process = None
        return status

    def stop(self, timeout=30):
        """SIGTERM. Fails the test unless profd was still running, and exits with 0."""
        if (status := self.process.poll()) is not None:
            self.process = None
            pytest.fail(f"profd had exited by itself with {status}:\n{self.log}", pytrace=False)
        # In this order: at exit LeakSanitizer stops the process, and hangs if that is undone.
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGTERM)
        try:
            status = self.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            pytest.fail(f"profd ignored SIGTERM for {timeout} s:\n{self.log}", pytrace=False)
        if status != 0:
            pytest.fail(f"profd exited with {status} on SIGTERM:\n{self.log}", pytrace=False)

    def kill(self):
        self.process.kill()
        if (status := self.wait()) != -signal.SIGKILL:
            pytest.fail(f"profd had exited by itself with {status}:\n{self.log}", pytrace=False)

    def suspend(self):
        """Returns once every thread has stopped, which may be long after the signal is sent."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def restart(self, *flags, config=None):
        """Start again on the same store; with these flags instead, if there are any."""
        if self.process:
            self.stop()
        self.flags = flags or self.flags
        if config is not None:
            self.config.write_text(config)
        return self.start()

    def reload(self, config=None):
        """SIGHUP. It does not wait for the effect."""
        if config is not None:
            self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)

    def close(self):
        try:
            if self.process:
                self.stop()
            if base.SANITIZER_REPORT.search(self.log):
                pytest.fail(f"a sanitizer reported on profd:\n{self.log}", pytrace=False)
        finally:
            shutil.rmtree(self.dir)

    def ctl(self, *args, env=None, **options):
        """Run profctl against this daemon."""
        __tracebackhide__ = True
        return profctl(*args, env={"PROFD_SOCKET": self.socket, **(env or {})}, **options)

    def json(self, *args, **options):
        """The parsed output of profctl --json."""
        __tracebackhide__ = True
        return json.loads(self.ctl(*with_json_flag(args), **options).stdout)

    def connect(self, timeout=30):
        """A raw connection to its socket."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        connection.connect(os.fspath(self.socket))
        return connection

    def call(self, method, params=None, more=False):
        """Call a Varlink method by its full name, and return the reply's parameters.

        With more=True, a list of them. An error reply raises VarlinkError.
        """
        request = {"method": method, "parameters": params or {}, **({"more": True} if more else {})}
        replies, pending = [], b""
        with self.connect() as connection:
            connection.sendall(json.dumps(request).encode() + b"\0")
            while data := connection.recv(1 << 20):
                *messages, pending = (pending + data).split(b"\0")
                for reply in map(json.loads, messages):
                    if "error" in reply:
                        raise VarlinkError(reply["error"], reply.get("parameters", {}))
                    replies.append(reply.get("parameters", {}))
                    if not reply.get("continues"):
                        return replies if more else replies[0]
        raise ConnectionError(f"profd hung up before it finished answering {method}")

    def run(self, argv, **options):
        """Run a program in the watched cgroup."""
        __tracebackhide__ = True
        return self.cgroup.run(argv, **options)

    def spawn(self, argv, **options):
        """Start a program in the watched cgroup."""
        return self.cgroup.spawn(argv, **options)


def with_json_flag(args):
    """--json goes before any `--`, after which arguments belong to another command."""
    end = args.index("--") if "--" in args else len(args)
    return [*args[:end], "--json", *args[end:]]


class DaemonFactory:
    """What the `daemon` fixture gives: call it to start a profd."""

    def __init__(self, get_cgroup, cleanup):
        self._get_cgroup = get_cgroup
        self._cleanup = cleanup
        self.daemons = []

    def prepare(self, *flags, cgroup=None, **options):
        """A Daemon that is not started yet."""
        if flags[:1] != ("--no-collect",):
            own = self._get_cgroup()
            cgroup = cgroup or own
            if not cgroup.path.resolve().is_relative_to(own.path):
                raise ValueError(f"{cgroup.path} is outside the test's cgroup")
        daemon = Daemon(cgroup, flags, **options)
        self.daemons.append(daemon)
        self._cleanup.callback(daemon.close)
        return daemon

    def __call__(self, *flags, wait=True, **options):
        return self.prepare(*flags, **options).start(wait)

    def once(self, *flags, timeout=30, **options):
        """Run a profd that should exit by itself, and return its CompletedProcess."""
        return self.prepare(*flags, **options).run_to_exit(timeout)
