"""A throw-away Debian guest under QEMU, with systemd and no network, driven from the host."""

import functools
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from . import base
from .daemon import with_json_flag

KERNELS = ("6.1", "6.12")
WORKLOADS = "/opt/workloads"
BOOT_TIMEOUT = 180
PATIENCE = 300  # Seconds. One step can take a minute under emulation, and several on a slow host.
# The agent runs on Python, so profd would spend half a minute of one CPU on loading its programs again, with that runtime's step.
FOR_EMULATION = "[runtimes]\nenabled = no\n[symbols]\ntimeout = 2m\n"
KERNEL_ARGS = ("console=ttyS0 quiet oops=panic panic=-1 mitigations=off cryptomgr.notests "
               "tsc=reliable no_timer_check")
KERNEL_TROUBLE = re.compile(
    r"WARNING:|BUG:|kernel BUG|Oops|^general protection|LOCKUP|detected stall|"
    r"blocked for more than|list_\w+ corruption|UBSAN:|refcount_t:")
ACCELERATORS = {
    # With more than one thread, QEMU 7.2 crashes a busy guest as probes are attached.
    "tcg": ["-accel", "tcg,thread=single", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand"],
    "kvm": ["-accel", "kvm", "-cpu", "host"],
}


class GuestDied(Exception):
    pass


@functools.cache
def image(*suite):
    return Path(base.run([base.TOP / "scripts/guest-image", *suite], timeout=1200).stdout.strip())


@functools.cache
def installation():
    """A tar archive of `make install` and the workloads."""
    with tempfile.TemporaryDirectory(prefix="profd-test-") as root:
        build = os.path.relpath(base.BUILD, base.TOP)
        # --old-file: install what is under test, even if other flags built it.
        base.run(["make", "install", f"BUILD={build}", f"DESTDIR={root}", "PREFIX=/usr/local",
                  "INSTALL_PROGRAM=install -s", f"--old-file={build}/profd",
                  f"--old-file={build}/profctl", f"--old-file={build}/manual-commands"],
                 cwd=base.TOP, env={"MAKEFLAGS": None})
        if (base.BUILD / "tests/workloads").exists():
            shutil.copytree(base.BUILD / "tests/workloads", root + WORKLOADS)
        os.chmod(root, 0o755)
        return base.run(["tar", "-cC", root, "."], text=False).stdout


class Guest:
    def __init__(self, kernel, args="", cpus=2, memory=2048, install=True, suite=None):
        """With a suite other than the default one, `kernel` may be None for its only kernel."""
        base.require_root()
        self._image = self._find_image(suite)
        self.kernel = kernel or next(self._image.glob("vmlinuz-*")).name.removeprefix("vmlinuz-")
        self.accelerator = os.environ.get("PROFD_GUEST_ACCEL", "tcg")
        self.usable = False
        self._dir = Path(tempfile.mkdtemp(prefix="profd-guest-"))
        self._share = self._dir / "share"
        self._qemu = None
        self._allowed = []
        self._profd_log_start = None
        try:
            self._share.mkdir()
            shutil.copy(Path(__file__).with_name("agent.py"), self._share)
            self._boot(args, cpus, memory)
            if install:
                self.install()
        except BaseException:
            self.close()
            raise

    def _find_image(self, suite):
        return image(suite) if suite else image()

    def _machine(self, args):
        """The start of QEMU's command line."""
        return ["qemu-system-x86_64", *ACCELERATORS[self.accelerator],
                "-append", f"{KERNEL_ARGS} {args}",
                "-virtfs", f"local,path={self._share},mount_tag=share,security_model=none"]

    def _boot(self, args, cpus, memory):
        started = time.monotonic()
        self._channel, theirs = socket.socketpair()
        self._replies = self._channel.makefile("rb")
        with theirs, open(self._dir / "console", "ab") as console:
            self._qemu = base.spawn([
                *self._machine(args), "-nodefaults", "-nic", "none", "-display", "none",
                "-no-reboot", "-smp", cpus, "-m", memory,
                "-kernel", self._image / f"vmlinuz-{self.kernel}",
                "-initrd", self._image / f"initrd-{self.kernel}",
                "-drive", f"file={self._image}/root.img,format=raw,if=virtio,snapshot=on",
                "-serial", "stdio", "-chardev", f"socket,id=agent,fd={theirs.fileno()}",
                "-device", "virtio-serial", "-device", "virtserialport,chardev=agent",
            ], stdout=console, stderr=console, pass_fds=[theirs.fileno()],
                preexec_fn=base.die_with_parent)
        self.usable = True
        self._request("kernel_log", timeout=BOOT_TIMEOUT)
        self.boot_seconds = time.monotonic() - started

    def close(self):
        self.usable = False
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._replies.close()
            self._channel.close()
            self._qemu = None
        shutil.rmtree(self._dir, ignore_errors=True)

    @property
    def console(self):
        return (self._dir / "console").read_text(errors="replace")

    def _request(self, method, *args, timeout=60):
        __tracebackhide__ = True
        if not self.usable:
            raise GuestDied("the guest is gone")
        # Stays false if anything interrupts the exchange, since replies would be out of step.
        self.usable = False
        try:
            self._channel.settimeout(timeout)
            self._channel.sendall(json.dumps({"method": method, "args": args}).encode() + b"\n")
            reply = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            what = f"was silent for {timeout} s" if isinstance(error, TimeoutError) else "stopped"
            raise GuestDied(f"the guest {what}; its console:\n{self.console[-8000:]}") from None
        self.usable = True
        return reply

    def sh(self, script, timeout=PATIENCE, check=True, user=None):
        """Run a `bash -e` script, or an argument list, and return a CompletedProcess.

        Jobs that it leaves in the background run until the test ends.
        """
        __tracebackhide__ = True
        if not isinstance(script, str):
            script = "exec " + shlex.join(map(str, script))
        if user:
            script = shlex.join(["setpriv", "--reuid", user, "--regid", self._group_of(user),
                                 "--init-groups", "env", "-C", "/", "bash", "-ec", script])
        reply = self._request("shell", script, timeout, timeout=timeout + 30)
        result = subprocess.CompletedProcess(script, reply["status"], reply["stdout"],
                                             reply["stderr"])
        if result.returncode is None:
            pytest.fail(f"{base.KILLED_AFTER}{timeout} s in the guest: {base.describe(result)}")
        if check and result.returncode != 0:
            pytest.fail(f"in the guest, {base.describe(result)}")
        return result

    def _group_of(self, user):
        return self.sh(["id", "-g", user]).stdout.strip()

    def ctl(self, *args, **options):
        """Run profctl, with the options of sh()."""
        __tracebackhide__ = True
        return self.sh(["profctl", *args], **options)

    def json(self, *args, **options):
        """The parsed output of profctl --json."""
        __tracebackhide__ = True
        return json.loads(self.ctl(*with_json_flag(args), **options).stdout)

    def wait_until(self, condition, interval=1, what=None):
        """harness.wait_until(), with the patience that emulation needs."""
        __tracebackhide__ = True
        return base.wait_until(condition, PATIENCE, interval, what)

    def put(self, path, destination=None):
        """Copy a file or folder to the guest's disk (by default into /opt); return its path."""
        destination = destination or f"/opt/{Path(path).name}"
        base.run(["cp", "-aH", path, self._share / "transfer"])
        target = shlex.quote(str(destination))
        try:
            self.sh(f'mkdir -p "$(dirname {target})"\n'
                    f"cp -RT --preserve=mode --remove-destination /share/transfer {target}")
        finally:
            base.run(["rm", "-rf", self._share / "transfer"])
        return destination

    def get(self, path):
        """The bytes of a file in the guest."""
        self.sh(["cp", path, "/share/transfer"])
        data = (self._share / "transfer").read_bytes()
        (self._share / "transfer").unlink()
        return data

    def workload(self, name):
        """Where the program from tests/workloads/NAME.c is in the guest."""
        base.workload(name)
        return f"{WORKLOADS}/{name}"

    def install(self):
        (self._share / "install.tar").write_bytes(installation())
        self.sh("tar -xf /share/install.tar -C / --no-overwrite-dir --no-same-owner\n"
                "systemd-sysusers\n"
                # A start loads BPF, and a stop waits for a load that is under way.
                "printf '[Manager]\\nDefaultTimeout%sSec=4min\\n' Start Stop >>/etc/systemd/system.conf\n"
                "systemctl daemon-reload")

    def build_module(self, source_dir):
        """Compile a module on the host for this kernel; return the .ko's path in the guest.

        The folder holds a Kbuild file, or else a single .c file. The module gets no BTF.
        """
        with tempfile.TemporaryDirectory(prefix="profd-test-") as tmp:
            work = Path(shutil.copytree(base.TOP / source_dir, f"{tmp}/module"))
            if not (work / "Kbuild").exists():
                (source,) = work.glob("*.c")
                (work / "Kbuild").write_text(f"obj-m := {source.stem}.o\n")
            kbuild = (self._image / f"kbuild-{self.kernel}").resolve()
            # A bare environment: this project's make variables mean other things to Kbuild.
            base.run(["env", "-i", "PATH=/usr/bin:/bin", "make", "-C", kbuild, f"M={work}",
                      "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"])
            (module,) = work.glob("*.ko")
            return self.put(module)

    def mount_nfs(self):
        """Serve a tmpfs over loopback NFS 4.2, and return where it is mounted."""
        self.sh(r"""
            if ! mountpoint -q /srv/nfs; then
                mkdir -p /srv/nfs /mnt/nfs /etc/nfs.conf.d
                mount -t tmpfs tmpfs /srv/nfs
                echo '/srv/nfs 127.0.0.1(rw,fsid=0,no_root_squash,no_subtree_check)' >/etc/exports
                # A restarted server would otherwise keep clients waiting for 90 s.
                printf '[nfsd]\ngrace-time=10\nlease-time=10\n' >/etc/nfs.conf.d/test.conf
            fi
            systemctl start nfs-server
            grep -q ' /mnt/nfs ' /proc/mounts || mount -t nfs4 127.0.0.1:/ /mnt/nfs
        """)
        return "/mnt/nfs"

    def start_profd(self, config="", clean=True):
        """(Re)start profd.service with this configuration, by default on an empty store.

        The symbol cache stays: reading the guest's own programs takes 20 s under emulation.
        """
        self.stop_profd()
        self._profd_log_start = len(self._profd_journal())
        self.sh(f"""
            {"GLOBIGNORE=/var/lib/profd/symbols; rm -rf /var/lib/profd/*" if clean else ""}
            mkdir -p /etc/profd
            printf %s {shlex.quote(config)} >/etc/profd/profd.conf
            systemctl reset-failed
        """)
        if (result := self.sh("systemctl start profd", check=False)).returncode != 0:
            pytest.fail(f"{base.describe(result)}\n--- journal\n{self.profd_log}")
        self.wait_until(lambda: self.ctl("status", check=False).returncode == 0, what="profd to start")

    def _profd_journal(self):
        # All of it: with a unit filter, systemd 252's --after-cursor drops the first line.
        return self.sh("journalctl --sync; journalctl -q -o cat -u profd").stdout

    @property
    def profd_log(self):
        """The unit's journal since start_profd()."""
        return self._profd_journal()[self._profd_log_start:]

    def stop_profd(self):
        """Stop the units. Fails the test if the daemon crashed or hung since start_profd()."""
        self.sh("systemctl list-units --plain --no-legend --state=active,activating 'profd*' |"
                " cut -d' ' -f1 | xargs -r systemctl stop")
        if self._profd_log_start is None:
            return
        log, self._profd_log_start = self.profd_log, None
        print(f"--- profd's journal\n{log}")
        if re.search(r"status=\d+/(ABRT|BUS|FPE|ILL|SEGV|SYS|TRAP)|'stop-sigterm' timed out", log):
            pytest.fail(f"profd crashed or hung in the guest:\n{log}", pytrace=False)

    def allow_kernel_message(self, pattern):
        """Do not fail this test for kernel warnings that match."""
        self._allowed.append(pattern)

    def check_kernel(self):
        """Fail the test if the kernel has warned since the last check."""
        log = self._request("kernel_log")
        if any(KERNEL_TROUBLE.search(line) and not any(re.search(p, line) for p in self._allowed)
               for line in log):
            pytest.fail("the guest's kernel warned:\n" + "\n".join(log[-200:]), pytrace=False)

    def finish_test(self):
        """Tidy up and check. A guest that is in doubt afterwards is not used again."""
        if not self.usable:
            return
        try:
            survivors = self._request("kill_jobs")
            self.stop_profd()
            self.check_kernel()
        except BaseException:
            self.usable = False
            raise
        self._allowed = []
        self.usable = not survivors


class SharedGuest:
    """Keeps one guest from test to test, until the kernel changes or the guest breaks."""

    def __init__(self):
        self._guest = None

    def get(self, kernel):
        if not (self._guest and self._guest.usable and self._guest.kernel == kernel):
            self.close()
            self._guest = Guest(kernel)
        return self._guest

    def close(self):
        if self._guest:
            self._guest.close()
        self._guest = None
