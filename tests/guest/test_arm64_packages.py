"""Each kind of package, cross-compiled, watches the whole of an emulated arm64 machine."""
import contextlib
import json
import re
import tarfile

import pytest
from guest.packages import check_main_job, folder_for, make_bundle, make_deb
from harness import TOP, require, run
from harness.arm64 import BUILD, Arm64Guest, Arm64SystemdGuest, guest  # noqa: F401
from harness.guest import FOR_EMULATION

CONFIG = "budget = off\n[symbols]\ntimeout = 5m\n[cpu]\nfrequency = 49\n"
# For each suite, what make is given and the maintainer that results.
SUITES = {
    "bookworm": ([], "Local build <root@localhost>"),
    "trixie": (["SUITE=trixie", "DEBFULLNAME=Build server", "DEBEMAIL=builds@example.org"], "Build server <builds@example.org>"),
}

pytestmark = [pytest.mark.wide, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def booted():
    with contextlib.closing(Arm64Guest(install=False)) as guest:
        yield guest
        guest.finish_test()


def check_profd(guest):
    guest.start_profd(CONFIG, whole_machine=True)
    check_main_job(guest)
    guest.end_jobs()


def check_profd_in(guest, root, prefix):
    """Runs both programs in a root that holds nothing else."""
    guest.sh(f"""
        for folder in proc sys dev etc/profd run/profd var/lib/profd; do
            mkdir -p /$folder {root}/$folder; mount --rbind /$folder {root}/$folder
        done
        mkdir -p /usr/local/bin
        for program in sbin/profd bin/profctl; do
            echo '#!/bin/sh\nexec chroot {root} {prefix}/'$program' "$@"' | install /dev/fd/0 /usr/local/bin/${{program#*/}}
        done""")
    check_profd(guest)
    guest.stop_profd()


def test_the_portable_tarball_runs_on_its_own_libraries_and_is_removed(guest):
    tarball = make_bundle("portable", "profd-*-aarch64.tar.gz", "ARCH=arm64", folder=BUILD)
    guest.sh(f"tar -xzf {guest.put(tarball)} -C /tmp; /tmp/profd-*/install.sh", timeout=600)
    check_profd(guest)
    mapped = guest.sh("grep -o '/.*\\.so.*' /proc/$(</run/profd.pid)/maps").stdout.split()
    assert "/opt/profd/lib/libc.so.6" in mapped and [path for path in mapped if not path.startswith("/opt/profd/")] == []
    guest.stop_profd()
    guest.sh("grep -q '^glibc ' /opt/profd/share/licenses/SOURCES; /tmp/profd-*/install.sh --remove; ! ls -d /opt/profd")


def test_the_image_is_for_arm64_and_its_files_run(guest, tmp_path):
    with tarfile.open(make_bundle("image", "profd-*-aarch64.oci.tar", "ARCH=arm64", folder=BUILD)) as archive:
        archive.extractall(tmp_path)

    def blob(descriptor):
        return tmp_path / "blobs" / descriptor["digest"].replace(":", "/")

    manifest = json.loads(blob(json.loads((tmp_path / "index.json").read_text())["manifests"][0]).read_text())
    assert json.loads(blob(manifest["config"]).read_text())["architecture"] == "arm64"
    (layer,) = manifest["layers"]
    run(f"zcat {blob(layer)} >{tmp_path}/layer.tar")
    guest.unpack(tmp_path / "layer.tar", "/image")
    check_profd_in(guest, "/image", "/opt/profd")


@pytest.fixture(scope="module", params=SUITES)
def suite(request):
    return request.param


@pytest.fixture(scope="module")
def package(tmp_path_factory, suite):
    return make_deb(TOP, folder_for(tmp_path_factory, f"arm64-{suite}"), "ARCH=arm64", *SUITES[suite][0])


def field(package, name):
    return run(["dpkg-deb", "--field", package, name]).stdout.strip()


def test_the_package_runs_with_only_the_libraries_that_it_depends_on(guest, tmp_path, suite, package):
    assert (field(package, "Architecture"), field(package, "Maintainer")) == ("arm64", SUITES[suite][1])
    needed = re.findall(r"\b(?:lib|zlib)[^,]+", field(package, "Depends"))
    libraries = run([TOP / "scripts/sysroot", "arm64", *(entry.split()[0] for entry in needed)],
                    env={"SUITE": suite}, timeout=900).stdout.strip()
    run([require("dpkg-checkbuilddeps"), "-I", "-aarm64", f"--admindir={libraries}/var/lib/dpkg", "-d", ",".join(needed)], cwd=TOP)
    run(f"tar -cf {tmp_path}/libraries.tar --exclude=gconv -C {libraries} lib usr/lib\n"
        f"dpkg-deb --fsys-tarfile {package} >{tmp_path}/package.tar")
    for name in ("libraries", "package"):
        guest.unpack(tmp_path / f"{name}.tar", f"/{suite}")
    check_profd_in(guest, f"/{suite}", "/usr")


@pytest.fixture
def debian(suite, package):
    """It has the first choice for each dependency of the package."""
    needed = [entry.split()[0] for entry in field(package, "Depends").split(",")]
    with contextlib.closing(Arm64SystemdGuest(suite, needed)) as guest:
        yield guest
        if guest.usable:
            print(guest.profd_log)
        guest.finish_test()


def check_units(guest):
    """The filter of system calls refuses with EPERM, which a part of profd might only log."""
    status = guest.sh(f"cat /proc/{guest.json('status')['pid']}/status").stdout
    assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
    check_main_job(guest)
    guest.wait_until(lambda: ";main;shell;" in guest.ctl("dump", "--signal", "waits", "--all", "--comm", "python3").stdout,
                     interval=5, what="the Python frames of the guest's agent")
    guest.sh("systemctl start profd-metrics")
    guest.wait_until(lambda: 'profd_collector_failed{collector="cpu"} 0' in guest.sh(
        "busybox wget -qO- http://127.0.0.1:9780/metrics", check=False).stdout)
    assert guest.sh("systemctl show --value -p NRestarts profd").stdout == "0\n"
    assert "not permitted" not in guest.profd_log


def plant_last_release(guest, tmp_path):
    """0.1.0 had no package for arm64, so this is what it left on x86-64. Its history is of 2024."""
    run(["zstd", "-dq", TOP / "tests/cli/stores/v1.db.zst", "-o", tmp_path / "profd.db"])
    guest.sh(f"""
        systemctl stop profd.socket profd
        GLOBIGNORE=/var/lib/profd/symbols; rm -rf /var/lib/profd/*
        echo 'add mine=syscall:getppid' >/var/lib/profd/probes
        printf %s 'retention = 3650d\nbudget = off\n{FOR_EMULATION}' >/etc/profd/profd.conf""")
    guest.put(tmp_path / "profd.db", "/var/lib/profd/profd.db")


def test_dpkg_installs_upgrades_and_purges_the_package_and_systemd_runs_it(debian, package, tmp_path):
    guest = debian
    install = f"dpkg --force-confold -i {guest.put(package)}"
    guest.sh(f"mkdir /etc/profd; printf %s '{CONFIG}' >/etc/profd/profd.conf; {install}", timeout=900)
    guest.sh("systemctl is-enabled profd; systemctl is-active profd; [ $(stat -c %G /run/profd/profd.sock) = profd ]")
    check_units(guest)

    plant_last_release(guest, tmp_path)
    guest.sh(f"{install}; systemctl is-active profd", timeout=900)
    old = "--since", "@1", "--until", "@1728100000"
    assert {row["symbol"]: row["samples"] for row in guest.json("top", *old)["rows"]} == {"work": 9750, "vfs_read": 3250, "rest": 1}
    assert guest.json("latency", "fsync", *old)["count"] == 260

    def saved_probe_counts():
        guest.sh("bash -c :")  # It asks for its parent's pid.
        answer = guest.ctl("latency", "mine", "--comm", "bash", "--json", check=False)
        return answer.returncode == 0 and json.loads(answer.stdout)["count"]

    guest.wait_until(saved_probe_counts, interval=2)

    guest.sh("systemctl start profd-metrics; dpkg --purge profd", timeout=900)
    assert guest.sh("busybox pidof profd profctl; ls -d /var/lib/profd /etc/profd /run/profd/profd.sock /usr/sbin/profd "
                    "/etc/systemd/system/*/profd*", check=False).stdout == ""
    assert not re.search(r"Failed with result|status=\d+/", guest.profd_log)
