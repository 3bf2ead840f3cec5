"""The staged incidents that need a whole machine. score.py says what a scene is."""

from pathlib import Path

from scenes.score import Scene, Truth
from scenes.stage import MB

# Two disks that take 10 MB a second, whatever the host's can do.
SLOW_DISKS = "modprobe null_blk nr_devices=2 gb=1 memory_backed=1 mbps=10 max_sectors=128"
NETWORK = """
ip netns add far
ip link add near type veth peer name far netns far
ip address add 10.9.0.1/24 dev near; ip link set near up
ip -n far address add 10.9.0.2/24 dev far; ip -n far link set far up
"""
# Under emulation each wake-up is dear.
SLOW = dict(threads=2, pause_ms=200)


def prepare(guest):
    """What is slow is done first, since it would hold up the scenes that are playing."""
    guest.mount_nfs()
    guest.sh(f"""modprobe -a loop nf_tables sch_netem; {SLOW_DISKS}; {NETWORK}
        mkfs.ext4 -q /dev/nullb0 128M; mkdir /mnt/slow; mount /dev/nullb0 /mnt/slow; mkswap -q /dev/nullb1""")


def quota(s):
    service = s.staged("compute", threads=2, pause_ms=100, work_us=s.between(6000, 9000))
    yield
    limit = f"systemctl set-property --runtime {s.unit(service.name)} CPUQuota="
    s.change(f"{limit}{s.between(2, 4)}%", undo=limit)
    yield Truth("quota", service.pid, "render_page")


def oom_kill(s):
    service = s.staged("leak", size=s.between(2, 4) * MB, **SLOW,
                       properties=[f"MemoryMax={s.between(48, 64)}M", "MemorySwapMax=0"])
    yield
    s.fail(service)
    yield Truth.of("memory", service)


def crash_loop(s):
    unit = dict(properties=["Restart=always", f"RestartSec={s.between(2, 4)}", "StartLimitIntervalSec=0"], **SLOW)
    old = s.staged("crash", **unit)
    yield
    s.sh(["systemctl", "stop", s.unit(old.name)])
    new = s.staged("crash", old.name, faulty=True, **unit)
    yield Truth("crash", new.name, new.function)


def dead_nfs_server(s):
    s.staged("sync", target="/mnt/nfs/journal", threads=s.between(1, 2), pause_ms=500)
    yield
    s.change("systemctl stop nfs-server", undo="systemctl start --no-block nfs-server")
    yield Truth("file-server", words="127.0.0.1")


def full_disk(s):
    s.sh(f"""cd {s.dir}; truncate -s {s.between(24, 40)}M image; mkfs.ext4 -q -m 0 image
        mkdir data; mount -o loop image data""")
    s.staged("sync", target=s.dir / "data/journal", threads=1, pause_ms=1000)
    yield
    s.undo.callback(s.sh, f"truncate -s 0 {s.dir}/data/dump")
    yield Truth.of("writer", s.job("fill", target=s.dir / "data/dump", size=MB))


def packet_loss(s):
    shape = dict(threads=s.between(5, 7), target=f"10.9.0.2:{s.between(2000, 9000)}")
    s.staged("answer", pause_ms=0, prefix=["nsenter", "--net=/run/netns/far"], **shape)
    s.staged("ask", pause_ms=150, **shape)
    yield
    s.change(f"tc qdisc add dev near root netem loss {s.between(20, 30)}%", undo="tc qdisc delete dev near root")
    yield Truth("packet-loss")


def disk_flood(s):
    s.staged("sync", target="/mnt/slow/journal", **SLOW)
    yield
    yield Truth.of("disk", s.job("flood", 2, pause_ms=0, target="/mnt/slow/dump", size=s.between(2, 6) * MB))


def swapping(s):
    s.sh("swapon /dev/nullb1")
    s.staged("touch", size=48 * MB, **SLOW)
    s.sh(f"systemctl set-property --runtime {s.slice} MemoryMax=96M")
    yield
    yield Truth.of("memory", s.job("hoard", size=s.between(100, 140) * MB))


def softirq_storm(s):
    s.staged("compute", work_us=2000, **SLOW)
    yield
    s.change(Path(__file__).with_name("softirq.sh").read_text(), undo="systemctl stop flood; nft delete table ip blocklist")
    yield Truth("interrupts", "python3", words="nft_")


SCENES = [
    *map(Scene, (quota, oom_kill, crash_loop, dead_nfs_server)),
    Scene(full_disk, turn=1, machine_kind="disk-full"),
    Scene(packet_loss, turn=1, machine_kind="packet-loss"),
    Scene(disk_flood, turn=2),
    Scene(swapping, turn=3),
    Scene(softirq_storm, turn=4),
]
