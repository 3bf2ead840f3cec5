"""install-deps on distributions other than Debian, where it only lists."""
import pytest
from harness import TOP, run


@pytest.mark.parametrize("release, names", [
    ('ID="rocky"\nID_LIKE="rhel centos fedora"', {"bpftool", "binutils-devel", "elfutils-devel"}),
    ("ID=ubuntu\nID_LIKE=debian", {"linux-tools-generic", "libiberty-dev"}),
    ("ID=arch", {"bpftool", "libiberty-dev"}),
], ids=["red hat", "ubuntu", "unknown"])
def test_what_is_missing_is_listed_by_the_names_of_the_distribution(tmp_path, release, names):
    (tmp_path / "os-release").write_text(release + "\n")
    (tmp_path / "status").write_text("Package: make\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n")
    script = f"mount --bind {tmp_path}/os-release /etc/os-release && exec {TOP}/scripts/install-deps build"
    result = run(["unshare", "-m", "sh", "-c", script], env={"DPKG_ADMINDIR": str(tmp_path)})
    listed = set(result.stderr.rpartition(": ")[2].split())
    assert names <= listed and "make" not in listed and result.stdout == ""
