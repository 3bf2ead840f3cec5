"""Each kind of package, cross-compiled, watches the whole of an emulated arm64 machine. It has no systemd."""
import contextlib
import json
import re
import tarfile

import pytest
from guest.packages import check_main_job, folder_for, make_bundle, make_deb
from harness import TOP, require, run
from harness.arm64 import BUILD, Arm64Guest, guest  # noqa: F401

CONFIG = "budget = off\n[symbols]\ntimeout = 5m\n[cpu]\nfrequency = 49\n"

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


@pytest.mark.parametrize("suite, settings, maintainer", [
    ("bookworm", [], "Local build <root@localhost>"),
    ("trixie", ["SUITE=trixie", "DEBFULLNAME=Build server", "DEBEMAIL=builds@example.org"], "Build server <builds@example.org>"),
], ids=["bookworm", "trixie"])
def test_the_package_runs_with_only_the_libraries_that_it_depends_on(guest, tmp_path_factory, tmp_path, suite, settings, maintainer):
    package = make_deb(TOP, folder_for(tmp_path_factory, f"arm64-{suite}"), "ARCH=arm64", *settings)

    def field(name):
        return run(["dpkg-deb", "--field", package, name]).stdout.strip()

    assert (field("Architecture"), field("Maintainer")) == ("arm64", maintainer)
    needed = re.findall(r"\b(?:lib|zlib)[^,]+", field("Depends"))
    libraries = run([TOP / "scripts/sysroot", "arm64", *(entry.split()[0] for entry in needed)],
                    env={"SUITE": suite}, timeout=900).stdout.strip()
    run([require("dpkg-checkbuilddeps"), "-I", "-aarm64", f"--admindir={libraries}/var/lib/dpkg", "-d", ",".join(needed)], cwd=TOP)
    run(f"tar -cf {tmp_path}/libraries.tar --exclude=gconv -C {libraries} lib usr/lib\n"
        f"dpkg-deb --fsys-tarfile {package} >{tmp_path}/package.tar")
    for name in ("libraries", "package"):
        guest.unpack(tmp_path / f"{name}.tar", f"/{suite}")
    check_profd_in(guest, f"/{suite}", "/usr")
