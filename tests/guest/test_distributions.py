"""Each kind of package on another suite of Debian than the one that built it."""
import pytest
from guest.packages import check_main_job, folder_for, guest_of, make_deb, portable, released_package  # noqa: F401
from harness import TOP

pytestmark = [pytest.mark.wide, pytest.mark.timeout(3600)]
INSTALL = "tar -xf {} -C /tmp && /tmp/profd-*/install.sh"


@pytest.fixture(scope="session")
def trixie_package(tmp_path_factory):
    return make_deb(TOP, folder_for(tmp_path_factory, "trixie"), "SUITE=trixie")


def test_the_package_for_debian_13_replaces_the_last_release_on_the_newest_kernel_and_is_purged(
        guest_of, released_package, trixie_package):
    guest = guest_of("trixie")
    # As an upgrade from Debian 12 leaves it: that package needs a library that Debian 13 lacks.
    guest.sh(f"dpkg --force-confold --force-depends -i {guest.put(released_package)}", timeout=600)
    guest.ctl("probe", "add", "syscall:getppid", "--name", "mine", "--save")
    guest.sh("for i in 1 2 3 4; do dd if=/dev/urandom of=/root/f bs=1M count=4 conv=fsync; done")
    window = ["--since", "1h", "--until", guest.sh("date +@%s.%N").stdout.strip(), "--comm", "dd"]

    def history():
        assert guest.json("latency", "ext4_sync_file", *window)["count"] == 4
        return sorted(guest.ctl("dump", "--kernel", *window).stdout.splitlines())

    before, pid = history(), guest.json("status")["pid"]
    guest.sh(f"dpkg --force-confold -i {guest.put(trixie_package)}; grep -q 'budget = off' /etc/profd/profd.conf", timeout=600)
    assert guest.json("status")["pid"] != pid
    assert before and history() == before
    assert "mine" in guest.ctl("probe", "list").stdout
    check_main_job(guest)
    guest.sh("dpkg --purge profd; ! pgrep -x profd && ! ls -d /var/lib/profd", timeout=300)


def test_the_portable_tarball_runs_on_debian_11_with_linux_6_1_and_is_removed(guest_of, portable):
    guest = guest_of("bullseye", "6.1")
    guest.sh(INSTALL.format(guest.put(portable)), timeout=600)
    check_main_job(guest)
    mapped = guest.sh(f"grep -o '/.*\\.so.*' /proc/{guest.json('status')['pid']}/maps").stdout.split()
    assert "/opt/profd/lib/libc.so.6" in mapped
    assert [path for path in mapped if not path.startswith("/opt/profd/") and "libnss_" not in path] == []
    guest.sh("systemctl start profd-metrics; until busybox wget -qO- http://127.0.0.1:9780/metrics; do sleep 1; done")
    guest.sh("test -s /opt/profd/share/licenses/libc6; /tmp/profd-*/install.sh --remove")
    guest.sh("! pgrep -x 'profd|profctl' && ! ls -d /opt/profd && ! ls /etc/systemd/system/profd* && ls /var/lib/profd")


def test_linux_5_10_is_refused_with_what_it_lacks(guest_of, portable):
    guest = guest_of("bullseye", "5.10")
    result = guest.sh(INSTALL.format(guest.put(portable)), timeout=600, check=False)
    assert result.returncode != 0 and "lacks the BPF helper" in result.stderr
    guest.sh("systemctl reset-failed; systemctl start profd || :; until systemctl is-failed profd; do sleep 5; done")
    result = guest.sh("profd", check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "lacks the BPF helper" in result.stderr
    assert "lacks the BPF helper" in guest.ctl("doctor", check=False).stdout
