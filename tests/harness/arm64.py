"""Guests of arm64 under QEMU, for the cross-compiled profd."""

import functools
import os
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest

from . import base
from .guest import WORKLOADS, Guest

BUILD = base.TOP / "build-arm64"
# A hash that QEMU makes up signs pointers many times as fast as the architecture's own.
MACHINE = ["-machine", "virt,gic-version=3", "-accel", "tcg,thread=single",
           "-cpu", "max,pauth-impdef=on,sve=off,sme=off"]
KERNEL_ARGS = "console=ttyAMA0 quiet oops=panic panic=-1 mitigations=off kpti=0 cryptomgr.notests"
# Every script of a test runs in it.
WATCHED = "/sys/fs/cgroup/system.slice/guest-agent.service"
# Debian's cloud kernels share no folders, so files go in and out as a tar archive on this disk.
TRANSFER_DISK, TRANSFER_SIZE = "/dev/vdb", 1 << 30


@functools.cache
def image(*options):
    result = base.run([base.TOP / "scripts/guest-image-arm64", *options], timeout=1200)
    return Path(result.stdout.strip())


def built(relative):
    if not (BUILD / relative).exists():
        pytest.fail(f"{BUILD / relative} is not built: run `make arm64-programs`", pytrace=False)
    return BUILD / relative


@pytest.fixture
def guest(booted):
    """A module imports this, and defines `booted`: the Arm64Guest that its tests share."""
    yield booted
    booted.end_jobs()
    booted.check_kernel()


class Arm64Machine(Guest):
    def __init__(self, kernel, image_options, memory=1024, **options):
        self._image_options = image_options
        self._workloads = {}
        super().__init__(kernel, memory=memory, **options)

    def _find_image(self, suite):
        return image(*self._image_options)

    def _machine(self, args):
        with open(self._share / "transfer", "wb") as disk:
            disk.truncate(TRANSFER_SIZE)
        return ["qemu-system-aarch64", *MACHINE, "-append", f"{KERNEL_ARGS} {args}",
                "-drive", f"file={self._share}/transfer,format=raw,if=none,id=transfer",
                "-device", "virtio-blk-pci,drive=transfer,addr=10"]  # After the root disk.

    def _put_all(self, destinations):
        with open(self._share / "transfer", "r+b") as disk:
            with tarfile.open(fileobj=disk, mode="w", dereference=True) as archive:
                for path, destination in destinations.items():
                    archive.add(path, os.path.relpath(destination, "/"))
        self.sh(f"tar -xf {TRANSFER_DISK} -C /")

    def unpack(self, archive, folder):
        """Unpack a tar archive of the host's, with its links."""
        with open(self._share / "transfer", "r+b") as disk, open(archive, "rb") as source:
            shutil.copyfileobj(source, disk)
        self.sh(f"mkdir -p {folder}; tar -xf {TRANSFER_DISK} -C {folder}", timeout=600)

    def put(self, path, destination=None):
        destination = destination or f"/opt/{Path(path).name}"
        self._put_all({path: destination})
        return destination

    def get(self, path):
        self.sh(f"tar -chf {TRANSFER_DISK} {shlex.quote(str(path))}; sync {TRANSFER_DISK}")
        with tarfile.open(self._share / "transfer", "r:") as archive:
            return archive.extractfile(archive.next()).read()

    def workload(self, name):
        if name not in self._workloads:
            self._workloads[name] = self.put(built(f"tests/workloads/{name}"), f"{WORKLOADS}/{name}")
        return self._workloads[name]


class Arm64SystemdGuest(Arm64Machine):
    """A suite of Debian with its own kernel, systemd and dpkg, and no profd. dpkg takes `packages` as installed."""

    def __init__(self, suite, packages):
        super().__init__(None, ["--systemd", suite, *packages], install=False)


class Arm64Guest(Arm64Machine):
    """It has busybox and bash, and no systemd."""

    def __init__(self, kernel="6.12", packages=(), **options):
        """The kernel is 6.1, 6.12 or 16k. More `packages` are unpacked, but not configured."""
        self._profd_runs = False
        super().__init__(kernel, ["--16k"] * (kernel == "16k") + list(packages), **options)

    def install(self):
        self._put_all({built(name): f"/usr/local/bin/{name}" for name in ("profd", "profctl")})

    def start_profd(self, config="", clean=True, whole_machine=False):
        """(Re)start profd, by default on an empty store and on the cgroup of the tests' scripts."""
        self.stop_profd()
        self.sh(f"""
            {"GLOBIGNORE=/var/lib/profd/symbols; rm -rf /var/lib/profd/*" if clean else ""}
            mkdir -p /etc/profd /run/profd /var/lib/profd /sys/fs/cgroup/profd
            printf %s {shlex.quote(config)} >/etc/profd/profd.conf
            rm -f /run/profd.status
            echo $$ >/sys/fs/cgroup/profd/cgroup.procs
            (
                profd {"" if whole_machine else f"--only-cgroup {WATCHED}"} &
                echo $! >/run/profd.pid
                wait $! && echo 0 >/run/profd.status || echo $? >/run/profd.status
            ) >/run/profd.log 2>&1 &
        """)
        self._profd_runs = True
        self.sh("until profctl status >/dev/null 2>&1; do\n"
                "    if [ -e /run/profd.status ]; then cat /run/profd.log; exit 1; fi\n"
                "    sleep 1\n"
                "done", timeout=600)

    def reload_profd(self, config):
        self.sh(f"printf %s {shlex.quote(config)} >/etc/profd/profd.conf; kill -HUP $(</run/profd.pid)")

    def end_jobs(self):
        """Kill what scripts left running, but not profd."""
        assert not self._request("kill_jobs")

    @property
    def profd_log(self):
        return self.sh("cat /run/profd.log").stdout

    def stop_profd(self):
        """Fails the test unless the daemon exits with 0."""
        if not self._profd_runs:
            return
        self._profd_runs = False
        status = self.sh("[ -e /run/profd.status ] || kill $(</run/profd.pid)\n"
                         "until [ -s /run/profd.status ]; do sleep 0.2; done\n"
                         "cat /run/profd.status").stdout.strip()
        print(f"--- profd's log\n{self.profd_log}")
        assert status == "0"
