"""What a scene uses to start programs, on the host or in the guest."""

import contextlib
import json
import random
import shlex
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import TOP, run

MB = 1 << 20
SERVICES = ("api billing cart catalog checkout gateway inbox invoices ledger mailer orders payments pricing "
            "profiles ratings reports search sessions shipping stock").split()
JOBS = "archiver backup cleanup compactor exporter importer indexer migrator reconcile rotator scanner thumbnailer".split()
FUNCTIONS = ("apply_rules build_index check_signature copy_all expand_template flush_batch load_prices merge_rows "
             "parse_header rebuild_cache refresh_tokens resize_image scan_table score_items").split()
CHORES = "while sleep {pause}; do ls -l /usr/lib | sort | gzip >/dev/null; done"


@dataclass
class Program:
    name: str
    pid: int
    function: str = ""  # In which it commits its fault.


class Stage:
    """One scene's folder, random choices and programs. Each program runs as a service of its own."""

    def __init__(self, scene, seed, directory):
        self.name, self.dir = scene, directory
        self.random = random.Random(f"{scene} {seed}")
        self.between = self.random.randint
        self.at_fault = False
        self.undo = contextlib.ExitStack()  # What ends the fault.
        self._unused = {id(words): self.random.sample(words, len(words)) for words in (SERVICES, JOBS, FUNCTIONS)}

    def pick(self, words):
        return self._unused[id(words)].pop()

    def start(self, name, argv, **options):
        """What is started as part of the fault is stopped at its end."""
        program = Program(name, self._start(name, argv, **options))
        if self.at_fault:
            self.undo.callback(self.stop, program)
        return program

    def staged(self, mode, name=None, *, threads=None, pause_ms=50, work_us=100, size=0, target="", faulty=False,
               prefix=(), **options):
        """Build tests/workloads/staged.c under new names, and start it."""
        name, function = name or self.pick(SERVICES), self.pick(FUNCTIONS)
        threads = threads or self.between(3, 6)
        program = self.start(name, [*prefix, self._build(name, function, faulty), mode, threads, int(pause_ms * 1000),
                                    work_us, size, target], **options)
        program.function = function
        return program

    def job(self, mode, threads=1, **options):
        """A new program that is at fault from its start."""
        return self.staged(mode, self.pick(JOBS), threads=threads, work_us=0, faulty=True, **options)

    def fail(self, program):
        """Turn on the fault of a staged program."""
        self.sh(f"kill -USR1 {program.pid}")
        self.undo.callback(self.sh, f"kill -USR2 {program.pid} || true")

    def change(self, script, undo):
        self.sh(script)
        self.undo.callback(self.sh, undo)

    def start_background(self):
        self.staged("compute", threads=1, pause_ms=200, work_us=self.between(300, 1000))
        self.start("chores", ["bash", "-c", CHORES.format(pause=self.between(7, 19))])

    def json(self, *arguments):
        return json.loads(self.ctl(*arguments, "--json"))

    def incidents(self):
        return self.json("incidents", "--limit", "0")["rows"]


def compile_staged(path, function, faulty):
    path.unlink(missing_ok=True)
    run(["gcc", "-D_GNU_SOURCE", "-O1", "-g", "-pthread", f"-Dculprit={function}", f"-DFAULTY={int(faulty)}",
         TOP / "tests/workloads/staged.c", "-o", path])
    return path


class HostStage(Stage):
    """It has a daemon of its own, which does not see what is started with outside=True."""

    def __init__(self, scene, seed, daemon, cgroup):
        self._cgroup = cgroup.child(scene)
        self.daemon = daemon.prepare(cgroup=self._cgroup.child("watched"))
        super().__init__(scene, seed, self.daemon.dir / "files")
        self.dir.mkdir()
        self.dir.chmod(0o777)
        self._processes = {}

    now = staticmethod(time.time)

    def __enter__(self):
        self.daemon.start()
        return self

    def __exit__(self, *_):
        try:
            self.daemon.stop()
        finally:
            self._cgroup.kill()

    def sh(self, script, **options):
        return run(script, cwd=self.dir, **options).stdout

    def ctl(self, *arguments):
        return self.daemon.ctl(*arguments).stdout

    def save_snapshot(self, path):
        self.ctl("snapshot", "--since", "15m", "-o", path)

    def _build(self, name, function, faulty):
        return compile_staged(self.dir / name, function, faulty)

    def _start(self, name, argv, outside=False, **options):
        cgroup = self._cgroup.child(f"{'outside' if outside else 'watched'}/{name}.service")
        with open(self.dir / f"{name}.log", "ab") as log:
            process = cgroup.spawn(argv, cwd=self.dir, **{"stdout": log, "stderr": log, **options})
        self._processes[process.pid] = process
        return process.pid

    def process(self, program):
        return self._processes[program.pid]

    def stop(self, program):
        self.process(program).terminate()
        self.process(program).wait()

    def free_address(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return "%s:%d" % probe.getsockname()


class GuestStage(Stage):
    """All scenes share the machine's daemon. A program is a unit, in a slice named after the scene."""

    # The guest takes one request at a time. With a lock in place of this queue, polling would starve the rest.
    _requests = ThreadPoolExecutor(1)
    _listing = (0, [])  # When the incidents were last listed, for all scenes, and the rows.

    def __init__(self, scene, seed, guest, tmp):
        super().__init__(scene, seed, Path("/srv") / scene)
        self.guest, self._tmp, self.slice = guest, tmp, f"{scene}.slice"
        self._clock_offset = float(self.sh("date +%s.%N")) - time.time()

    def now(self):
        return time.time() + self._clock_offset

    def __enter__(self):
        self.sh(f"mkdir -p {self.dir}")
        return self

    def __exit__(self, *_):
        self.sh(f"systemctl stop --no-block {self.slice}")

    def sh(self, script):
        return self._requests.submit(self.guest.sh, script).result().stdout

    def incidents(self):
        def listing():
            if time.monotonic() > GuestStage._listing[0] + 2:
                rows = self.guest.json("incidents", "--limit", "0")["rows"]
                GuestStage._listing = time.monotonic(), rows
            return GuestStage._listing[1]
        return self._requests.submit(listing).result()

    def ctl(self, *arguments):
        return self.sh(["profctl", *arguments])

    def save_snapshot(self, path):
        self.ctl("snapshot", "--since", "15m", "-o", self.dir / "snapshot")
        path.write_bytes(self._requests.submit(self.guest.get, self.dir / "snapshot").result())

    def _build(self, name, function, faulty):
        built = compile_staged(self._tmp / f"{self.name}-{name}", function, faulty)
        return self._requests.submit(self.guest.put, built, self.dir / name).result()

    def unit(self, name):
        return f"{name}-{self.name}.service"

    def _start(self, name, argv, properties=()):
        command = ["systemd-run", "-q", "--collect", "--slice", self.slice, "--unit", self.unit(name),
                   *(f"--property={it}" for it in properties), *map(str, argv)]
        return int(self.sh(f"{shlex.join(command)}; systemctl show -P MainPID {self.unit(name)}"))

    def stop(self, program):
        self.sh(f"systemctl stop --no-block {self.unit(program.name)} || true")
