"""A virtual machine that declares far more CPUs than it has."""
import pytest
from harness import wait_until


@pytest.mark.wide
@pytest.mark.timeout(1800)
@pytest.mark.usually_on("6.1")
def test_possible_cpus_take_little_memory_and_those_added_later_are_sampled(fresh_guest):
    guest = fresh_guest(args="maxcpus=1", cpus="3,maxcpus=128")
    guest.start_profd("preset = small\nbudget = off\n[symbols]\ntimeout = 2m\n")
    status = guest.json("status")
    assert guest.sh("cat /sys/devices/system/cpu/possible").stdout == "0-127\n"
    assert [entry for entry in status["collectors"] if entry["state"] == "failed"] == []
    # Working space for each possible CPU would alone take more.
    assert status["map_bytes"] < status["memory_limit_bytes"] / 3

    # CPU 2 shares the working space of CPU 0.
    guest.sh("""echo 1 >/sys/devices/system/cpu/cpu2/online
                 for cpu in 0 2; do cp /bin/dd /tmp/on$cpu; taskset -c $cpu /tmp/on$cpu if=/dev/urandom of=/dev/null bs=1M & done""")
    for name in ("on0", "on2"):
        wait_until(lambda: "__libc_start_main" in guest.ctl("dump", "--comm", name).stdout, timeout=300, interval=2)
