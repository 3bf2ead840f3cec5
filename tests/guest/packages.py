"""Fixtures for what the build can package, and the job that each package must be able to do."""
import fcntl
import json
import os
from pathlib import Path

import pytest
from harness import BUILD, TOP, require, run, wait_until
from harness.guest import Guest

RELEASE = "754c964a2b81c76aad0e4fa85e6229cbc43862bc"  # 0.1.0
CLEAN = dict.fromkeys(["MAKEFLAGS", "MAKELEVEL", "MFLAGS", "BUILD", "SANITIZE", "WERROR", "DEBEMAIL", "DEBFULLNAME"])
MAKE = ["make", f"-j{os.cpu_count()}"]
# An emulated CPU is slow to read symbols, and is always over the budget.
CONFIG = "budget = off\\n[symbols]\\ntimeout = 2m\\n[locks]\\nenabled = no\\n"


def folder_for(tmp_path_factory, name):
    """Where to build a package. Runs that share a folder build it once."""
    folder = Path(os.environ.get("PROFD_TEST_SHARED") or tmp_path_factory.getbasetemp()) / name
    folder.mkdir(exist_ok=True)
    return folder


def make_deb(tree, out, *settings):
    require("dpkg-buildpackage")
    with open(out / "package.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(out.rglob("profd_*.deb")):
            run([*MAKE, "deb", f"BUILD={out}", *settings], cwd=tree, env=CLEAN, timeout=1800)
    return min(out.rglob("profd_*.deb"), key=lambda path: len(path.parts))


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """Built from the tarball, in a tree with no git."""
    return make_deb(TOP, folder_for(tmp_path_factory, "package"))


@pytest.fixture(scope="session")
def released_package(tmp_path_factory):
    git = [require("git"), "-c", "safe.directory=*", "-C", TOP]
    if run([*git, "cat-file", "-e", RELEASE], check=False).returncode:
        pytest.skip("this tree lacks the history that holds the last release")
    tree = tmp_path_factory.mktemp("release")
    run(["tar", "-xC", tree], input=run([*git, "archive", RELEASE], text=False).stdout, text=False)
    return make_deb(tree, folder_for(tmp_path_factory, "released"))


def make_bundle(target, pattern, *settings, folder=BUILD):
    """Packs the programs that are under test, whatever flags built them."""
    build = os.path.relpath(folder, TOP)
    kept = " ".join(f"--old-file={build}/{name}" for name in ("profd", "profctl", "manual-commands"))
    run(["make", target, f"BUILD={build}", f"MAKE=make {kept}", *settings], cwd=TOP, env={"MAKEFLAGS": None}, timeout=900)
    return max(folder.glob(pattern), key=os.path.getmtime)


@pytest.fixture(scope="session")
def portable():
    return make_bundle("portable", f"profd-*-{os.uname().machine}.tar.gz")


@pytest.fixture(scope="session")
def oci_image():
    return make_bundle("image", "profd-*.oci.tar")


@pytest.fixture
def guest_of():
    """Boots another suite of Debian, with no profd."""
    guests = []

    def boot(suite, kernel=None):
        guests.append(Guest(kernel, suite=suite, install=False, memory=3072))
        guests[-1].sh(f"mkdir -p /etc/profd; printf '{CONFIG}' >/etc/profd/profd.conf")
        return guests[-1]

    yield boot
    for guest in guests:
        try:
            guest.finish_test()
        finally:
            guest.close()


def check_main_job(guest):
    """Every collector runs; stacks reach from a program's start into the kernel; waits, calls and code are seen."""
    assert [entry for entry in guest.json("status")["collectors"] if entry["state"] == "failed"] == []
    busy = guest.sh("sleep 3000 & dd if=/dev/urandom of=/dev/null bs=1M & echo $!").stdout.strip()
    wait_until(lambda: any("__libc_start_main" in line and "vfs_read" in line and "[truncated]" not in line
                           for line in guest.ctl("dump", "--comm", "dd").stdout.splitlines()), timeout=600, interval=2)
    guest.sh(f"kill {busy}")
    wait_until(lambda: "nanosleep" in guest.ctl("dump", "--signal", "waits", "--all", "--comm", "sleep").stdout,
               timeout=300, interval=2)

    def is_timed():
        """The default probes are attached after the daemon is ready."""
        guest.sh("cp /bin/sync /root/first; /root/first /etc/passwd")
        answer = guest.ctl("latency", "ext4_sync_file", "--comm", "first", "--json", check=False)
        return answer.returncode == 0 and json.loads(answer.stdout)["count"]

    wait_until(is_timed, timeout=300, interval=2)
    guest.sh("for i in 1 2 3; do sync /etc/passwd; done")
    assert guest.json("latency", "ext4_sync_file", "--comm", "sync")["count"] == 3
    hottest = guest.json("top", "--dso", "[kernel]", "--comm", "dd")["rows"][0]["symbol"]
    listing = guest.json("annotate", hottest, "--in", "[kernel]", "--comm", "dd")["rows"]  # This opens capstone.
    assert any(row["text"].startswith("mov") for row in listing)
