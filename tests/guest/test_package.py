"""The ways to install: the tarball, a clone, and the Debian package with its units."""
import re
from pathlib import Path

import pytest
from guest.packages import CLEAN, MAKE, package, released_package  # noqa: F401
from harness import TOP, require, run


@pytest.fixture(scope="session")
def later_package(package, tmp_path_factory):
    tree = tmp_path_factory.mktemp("later") / "tree"
    run(["dpkg-deb", "--raw-extract", package, tree])
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+later", control.read_text()))
    run(["dpkg-deb", "-Zgzip", "--build", tree, tree.parent / "later.deb"])
    return tree.parent / "later.deb"


@pytest.mark.wide
@pytest.mark.timeout(1200)
def test_lintian_finds_nothing(package):
    assert run([require("lintian"), "--allow-root", "--fail-on", "error,warning", package], timeout=300).stdout == ""


@pytest.mark.wide
def test_a_clone_installs_and_uninstalls(tmp_path):
    if not Path(TOP, ".git").exists():
        pytest.skip("this tree came from a tarball, so there is nothing to clone")
    run([require("git"), "-c", "safe.directory=*", "clone", "-q", f"file://{TOP}", tmp_path / "clone"])
    root = tmp_path / "root"
    settings = [f"DESTDIR={root}", "PREFIX=/opt/p", "CFLAGS=-O0"]
    run([*MAKE, "install", *settings], cwd=tmp_path / "clone", env=CLEAN, timeout=500)
    assert run([root / "opt/p/bin/profctl", "--version"]).stdout.startswith("profctl ")
    assert "ExecStart=/opt/p/sbin/profd\n" in (root / "opt/p/lib/systemd/system/profd.service").read_text()
    run([*MAKE, "uninstall", *settings], cwd=tmp_path / "clone", env=CLEAN)
    assert [path for path in root.rglob("*") if not path.is_dir()] == []


@pytest.mark.wide
@pytest.mark.timeout(2400)
@pytest.mark.usually_on("6.12")
def test_the_last_release_is_upgraded_with_its_history_and_probes_and_then_purged(fresh_guest, released_package, later_package):
    guest = fresh_guest(install=False)
    mount = guest.mount_nfs()
    guest.sh(f"dpkg -i {guest.put(released_package)}; systemctl is-enabled profd; useradd -M -G profd member", timeout=300)
    guest.sh(f"for i in 1 2 3; do dd if=/dev/zero of={mount}/f bs=64k count=8 conv=fsync; done")
    guest.ctl("probe", "add", "syscall:getppid", "--name", "mine", "--save")
    until = guest.sh("date +@%s.%N").stdout.strip()

    def history():
        window = ["--since", "10m", "--until", until]
        assert guest.json("latency", "nfs_fsync", *window, user="member")["count"] == 3
        assert guest.json("top", "--kernel", *window, user="member")["samples"] > 0
        return sorted(guest.ctl("dump", *window, "--kernel", "--comm", "dd", user="member").stdout.splitlines())

    before = history()
    guest.sh("echo 'timeout = 2m' >>/etc/profd/profd.conf; systemctl restart profd")
    pid = guest.json("status")["pid"]
    guest.sh(f"dpkg --force-confold -i {guest.put(later_package)}; grep -q 'timeout = 2m' /etc/profd/profd.conf", timeout=300)
    assert guest.json("status")["pid"] != pid
    assert before and history() == before
    assert "mine" in guest.ctl("probe", "list").stdout
    assert guest.sh("systemctl is-enabled profd-metrics profd-push", check=False).stdout.split() == ["disabled"] * 2

    guest.sh("systemctl start profd-metrics; pgrep -x profctl; dpkg --purge profd", timeout=300)
    guest.sh("! pgrep -x 'profd|profctl' && ! ls -d /var/lib/profd && ! ls -d /etc/profd && ! ls /run/profd/profd.sock")


STAND_IN = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        print(self.path, self.headers["Authorization"], file=open("/tmp/pushed", "a"))
        self.send_response(200 if self.headers["Authorization"] else 401)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 4040), Handler).serve_forever()
"""


@pytest.mark.kernels("6.12")
def test_the_units_are_clean_and_the_fleet_ones_work_unprivileged(guest):
    units = {"profd.service": 4.5, "profd-metrics.service": 1.5, "profd-push.service": 1.5}
    verified = guest.sh(f"systemd-analyze verify --man=no profd.socket {' '.join(units)}")
    assert verified.stdout + verified.stderr == ""
    for unit, most in units.items():
        report = guest.sh(f"systemd-analyze security {unit}").stdout
        assert float(re.search(r"exposure level for \S+: ([\d.]+)", report)[1]) <= most, report

    guest.start_profd()
    guest.sh(f"""cat >/tmp/stand_in.py <<'END'{STAND_IN}END
        python3 /tmp/stand_in.py >/dev/null 2>&1 &
        printf 'URL=http://127.0.0.1:4040\\nOPTIONS=--step 1s\\n' >/etc/profd/push.env
        systemctl start profd-metrics profd-push
        until systemctl is-failed -q profd-push; do sleep 0.5; done
        journalctl --sync; journalctl -u profd-push | grep -q 'answered 401'
        (umask 077; echo secret >/etc/profd/push.token); systemctl restart profd-push
        until grep -q 'unit%3D.* Bearer secret' /tmp/pushed; do sleep 0.5; done
        rm /etc/profd/push.*""")
    assert 'profd_collector_failed{collector="cpu"} 0' in guest.sh("busybox wget -qO- http://127.0.0.1:9780/metrics").stdout
    for unit in ("profd-metrics", "profd-push"):
        status = guest.sh(f"cat /proc/$(systemctl show --value -p MainPID {unit})/status").stdout
        assert "CapEff:\t0000000000000000" in status and "Uid:\t0\t" not in status
