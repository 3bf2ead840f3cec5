"""PHP's settings and an FPM server of its own, for the tests and the benchmark."""
import itertools
import shutil
import socket
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from threading import Event

from harness import require, wait_until
from harness.base import public_directory
from live.languages import PROGRAMS, stacks

OPCACHE = ["opcache.enable=1", "opcache.enable_cli=1", "opcache.file_update_protection=0"]
SETTINGS = {
    "plain": ["opcache.enable=0"],
    "opcache": [*OPCACHE, "opcache.jit=off"],
    "tracing_jit": [*OPCACHE, "opcache.jit=tracing", "opcache.jit_buffer_size=16M"],
    "function_jit": [*OPCACHE, "opcache.jit=function", "opcache.jit_buffer_size=16M"],
}
BEGIN_REQUEST, PARAMS, STDIN = 1, 4, 5


def flags(mode):
    return [f"-d{setting}" for setting in SETTINGS[mode]]


class Fpm:
    """Two workers, which run as nobody. The scripts are those in tests/workloads/runtimes/php."""

    def __init__(self, d, directory, mode):
        self.d, self.socket = d, directory / "socket"
        self.root = shutil.copytree(PROGRAMS / "php", directory / "root")
        config = directory / "fpm.conf"
        config.write_text(f"error_log = {directory}/log\n[pool]\nlisten = {self.socket}\nuser = nobody\n"
                          "group = nogroup\npm = static\npm.max_children = 2\n")
        program = require(max(glob("/usr/sbin/php-fpm*"), default="php-fpm"))
        self.master = d.spawn([program, "--nodaemonize", "--fpm-config", config, *flags(mode)])
        wait_until(lambda: len(self.workers()) == 2)

    def workers(self):
        return Path(f"/proc/{self.master.pid}/task/{self.master.pid}/children").read_text().split()

    def stacks(self, *options):
        return sum((stacks(self.d, worker, *options) for worker in self.workers()), start=Counter())

    def get(self, script):
        """One FastCGI request."""
        def record(kind, body=b""):
            return struct.pack(">BBHHH", 1, kind, 1, len(body), 0) + body
        values = {b"REQUEST_METHOD": b"GET", b"SCRIPT_FILENAME": bytes(self.root / script)}
        params = b"".join(bytes([len(name), len(value)]) + name + value for name, value in values.items())
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(30)
            client.connect(str(self.socket))
            client.sendall(record(BEGIN_REQUEST, struct.pack(">H6x", 1)) + record(PARAMS, params) + record(PARAMS)
                           + record(STDIN))
            reply = client.makefile("rb").read()
        assert b"Content-type" in reply and b"Status:" not in reply, reply

    def get_until(self, stop, scripts):
        for script in itertools.cycle(scripts):
            if stop.is_set():
                return
            self.get(script)


@contextmanager
def serving(d, mode, *scripts):
    """A server that is asked for these scripts in turn, without pause."""
    directory, stop = public_directory(), Event()
    server = Fpm(d, directory, mode)
    try:
        with ThreadPoolExecutor() as pool:
            client = pool.submit(server.get_until, stop, scripts)
            try:
                yield server
            finally:
                stop.set()
                client.result()
    finally:
        server.master.terminate()
        server.master.wait()
        shutil.rmtree(directory)
