"""The walk-throughs that need a whole machine lead to the causes that they name."""

import shlex

import pytest

from harness import wait_until
from manual import SCENES, follow


def walk(guest, heading, scene, undo, enough, causes):
    """Stage a scene, wait until `enough` (a filter and a number of samples), and follow the page."""
    try:
        guest.sh([guest.put(SCENES / scene)])
        since = guest.json("top")["until"]
        words, samples = enough
        wait_until(lambda: guest.json("top", *words.split(), "--since", since)["samples"] >= samples,
                   timeout=120, interval=3)
        follow(heading, guest.ctl, causes,
               lambda line: line.replace("--since 20s", f"--since {shlex.quote(since)}"))
    finally:
        guest.sh(f"set +e; {undo}", check=False)


@pytest.mark.wide
@pytest.mark.kernels("6.12")
@pytest.mark.timing
def test_nfs_softirq_and_a_container(guest):
    """They share a daemon, and load their modules first, because emulation makes both steps slow."""
    guest.mount_nfs()
    guest.sh("modprobe -a sch_netem nf_tables")
    guest.start_profd("budget = off\n")
    walk(guest, "A slow NFS mount", "nfs.sh",
         "tc qdisc del dev lo root; systemctl stop archive; rm /mnt/nfs/archive",
         ("--signal waits --during nfs_fsync", 20),
         [r"Cause\n.* NFS ", r"of the time waiting for an RPC to the NFS server",
          r"^nfs_write .*\nnfsd_write "])
    walk(guest, "A box that is all softirq", "softirq.sh",
         "systemctl stop flood; nft delete table ip blocklist", ("--dso nf_tables", 100),
         [r"% .* softirq$", r"Symbol\n.* nft_do_chain$", r"ip_local_deliver\n(.*\n)*.* net_rx_action"])
    walk(guest, "A noisy container", "container.sh",
         "systemctl stop api 'docker-*.scope'; rm -r /var/lib/docker", ("--container thumbnails", 400),
         [r"Cause\n.* run queue ", r"Hottest\n.* thumbnails ", r"Command\n.* gzip$"])
