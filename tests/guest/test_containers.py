"""profd's image under Docker and Podman, watching programs under Docker, Podman and containerd."""
import json
import re

import pytest
from guest.packages import check_main_job, guest_of, oci_image  # noqa: F401
from harness import TOP, wait_until

pytestmark = [pytest.mark.wide, pytest.mark.timeout(3600)]
ID = "c0ffee" + "0" * 58
POD = "kubepods-besteffort-pod0a1b2c3d_1111_2222_3333_444455556666.slice"
# Python, at a path that the host lacks.
MAKE_IMAGE = """
mkdir -p /tmp/app/srv && cd /tmp/app
cp -L /usr/bin/python3 srv/interpreter
printf 'import time\\ndef total():\\n    for _ in range(20000): pass\\nwhile True: total(); time.sleep(0.1)\\n' >srv/cart.py
cp -L --parents $(ldd /usr/bin/python3 | grep -o '/[^ ]*') /usr/lib/python3.*/encodings/{__init__,aliases,ascii,utf_8}.py .
tar -cf /tmp/app.tar .
podman import -q /tmp/app.tar localhost/app:1 && podman save -q localhost/app:1 >/tmp/app.image
"""
WORK = "/srv/interpreter -S /srv/cart.py"
STARTS = {
    "under-podman": f"podman run -d --network=none -e PYTHONHOME=/usr --name under-podman localhost/app:1 {WORK}",
    "under-docker": "systemctl start docker; docker load -i /tmp/app.image; "
                    f"docker run -d --network=none -e PYTHONHOME=/usr --name under-docker localhost/app:1 {WORK}",
    "shop/api/web": f"ctr images import /tmp/app.image; touch /var/log/containers/api_shop_web-{ID}.log; "
                    f"ctr run -d --env PYTHONHOME=/usr --cgroup /{POD}:cri-containerd:{ID} localhost/app:1 web {WORK}",
    "under-ctr": f"ctr run -d --env PYTHONHOME=/usr localhost/app:1 under-ctr {WORK}",
}
ENDS = {"under-podman": "podman rm -f -t0 under-podman", "under-docker": "docker rm -f under-docker; systemctl stop docker",
        "shop/api/web": "ctr tasks rm -f web; ctr containers rm web; rm /var/log/containers/*",
        "under-ctr": "ctr tasks rm -f under-ctr; ctr containers rm under-ctr"}


def manuals_command():
    return re.search(r"^docker run .*?[^\\]$", (TOP / "docs/running.md").read_text(), re.M | re.S)[0]


@pytest.fixture
def guest(guest_of):
    guest = guest_of("trixie")
    guest.sh("mkdir -p /etc/docker /var/log/containers /var/lib/profd /run/profd\n"
             """echo '{"bridge": "none", "iptables": false, "ip6tables": false}' >/etc/docker/daemon.json""")
    return guest


def test_the_image_runs_under_docker_and_sees_the_hosts_disks_and_log(guest, oci_image):
    guest.sh("mkdir /data; mount -t tmpfs -o size=8M data /data; head -c 6M /dev/zero >/data/file")
    guest.sh(f"systemctl start docker; docker load -i {guest.put(oci_image)}\n"
             f"docker tag localhost/profd:{(TOP / 'VERSION').read_text().strip()} localhost/profd\n{manuals_command()}\n"
             "until docker exec profd profctl status; do sleep 2; docker logs profd >&2; done", timeout=900)

    def ask(*words):
        return json.loads(guest.sh(["docker", "exec", "profd", "profctl", *words, "--json"]).stdout)

    full = wait_until(lambda: [row["value"] for row in ask("machine", "filesystem")["series"]
                               if (row["device"], row["name"]) == ("/data", "full")], timeout=300, interval=3)
    assert full == [75]
    assert [finding for finding in ask("doctor")["findings"] if finding["level"] not in ("ok", "note")] == []
    assert guest.sh("cat /proc/$(pgrep -ox profd)/oom_score_adj").stdout == "-900\n"


def test_the_image_names_containers_and_their_functions_after_they_are_gone(guest, oci_image):
    guest.sh(MAKE_IMAGE, timeout=900)
    guest.sh(f"podman tag $(podman pull -q oci-archive:{guest.put(oci_image)}) localhost/profd\n"
             + manuals_command().replace("docker", "podman", 1), timeout=600)
    # The image's profctl, without the time that `podman exec` takes.
    guest.sh("""root=$(podman image mount localhost/profd); ln -s "$root/opt/profd" /opt/profd
                ln -s /opt/profd/bin/profctl /usr/local/bin/
                until podman exec profd profctl status; do sleep 2; podman logs profd >&2; done""", timeout=600)

    def has_functions(name):
        return "<module>;total" in guest.ctl("dump", "--container", name).stdout

    for name, start in STARTS.items():
        guest.sh(start, timeout=600)
        wait_until(lambda: has_functions(name), timeout=300, interval=3, what=f"Python's frames in {name}")
        guest.sh(ENDS[name], timeout=600)
    for name in STARTS:
        assert has_functions(name)
        assert "_PyEval_EvalFrameDefault" in guest.ctl("dump", "--native", "--container", name).stdout
        assert name in guest.ctl("top", "--sort", "container").stdout
    check_main_job(guest)
