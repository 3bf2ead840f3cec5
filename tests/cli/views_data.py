"""The planted store that the tests of the exports, the page and the browser share.

It holds twenty 10 s intervals, a gap of 40 s, and ten more. Before the gap `server` spends 75% of
its samples in `hot` and 25% in `cold`; after it, it only compresses.
"""

from cli.planted import plant

START = 1_700_000_040  # 2023-11-14 22:14:00 UTC
GAP, LATE, END = START + 200, START + 240, START + 340
EARLY_WINDOW = ("--since", f"@{START}", "--until", f"@{GAP}")
WHOLE_WINDOW = ("--since", f"@{START}", "--until", f"@{END}")
PERIOD_NS = 10_000_000
MACHINE = {"host": "box", "kernel": "6.1.0", "event": "cpu-clock", "frequency": 100, "cpus": 4}

SERVER = {"comm": "server", "pid": 7, "uid": 0, "cgroup": "/system.slice/server.service",
          "unit": "server.service", "context": "user"}
BATCH = {"comm": "batch", "pid": 8, "uid": 1000, "cgroup": "/user.slice", "context": "user"}
SYNC = "main;save;libc.so.6!fsync;vfs_fsync_[k];[nfs]!nfs_file_fsync"


def cpu(labels, stack, count):
    return {**labels, "stack": stack, "count": count, "ns": count * PERIOD_NS}


ALWAYS = [
    cpu({**BATCH, "context": "kernel"}, "main;libc.so.6!read;vfs_read_[k];copy_to_user_[k]", 40),
    cpu(BATCH, "main;" + "recurse;" * 50 + "leaf", 30),
    cpu({"comm": "[softirq]", "context": "softirq", "cpu": 0}, "net_rx_action_[k];poll_nic_[k]", 30),
]
EARLY = {
    "cpu": [cpu(SERVER, "main;work;hot", 75), cpu(SERVER, "main;work;cold", 25), *ALWAYS],
    "waits": [
        {**SERVER, "stack": f"{SYNC};rpc_wait_[k]", "state": "uninterruptible", "cause": "NFS",
         "during": "nfs_fsync", "count": 9, "ns": 900_000_000},
        {**BATCH, "stack": "main;libc.so.6!read;pipe_read_[k]", "state": "sleeping",
         "cause": "pipe", "count": 3, "ns": 300_000_000},
        {**BATCH, "stack": "main;park", "state": "sleeping", "cause": "timer", "idle": "yes",
         "count": 90, "ns": 9_000_000_000},
    ],
    "locks": [
        {**SERVER, "stack": "main;grow;do_mmap_[k]", "lock": "mmap_lock of server[7]",
         "class": "mmap_lock", "type": "rwsem:W", "caller": "do_mmap+0x10", "count": 6,
         "ns": 3_000_000, "max_ns": 900_000},
        {**BATCH, "stack": "main;spawn;copy_process_[k]", "lock": "tasklist_lock",
         "class": "tasklist_lock", "type": "rwlock:W", "caller": "copy_process+0x20", "count": 2,
         "ns": 1_000_000, "max_ns": 600_000},
    ],
    "timings": [{**SERVER, "probe": "nfs_fsync", "ns": 10_000_000, "count": 100,
                 "on_cpu_ns": 1_000_000}],
    "counters": [{"kind": "probe", "topic": "nfs_fsync", "name": "watched_ns", "value": 10**10}],
}
LATER = {
    **EARLY,
    "cpu": [cpu(SERVER, "main;work;compress", 300), *ALWAYS],
    "timings": [{**SERVER, "probe": "nfs_fsync", "ns": 400_000_000, "count": 5,
                 "on_cpu_ns": 1_000_000}],
    "calls": [{**SERVER, "probe": "nfs_fsync", "stack": SYNC, "tid": 7, "at": 1,
               "duration_ns": 400_000_000}],
}

# A planted stack cannot hold ";", so that comes in the name of a process.
HOSTILE_COMMS = ["a;b", "a b 7", "line\nbreak", 'q"u\'o\\te', "\x1b[31mred", "</script>", "#x", "漢字"]
HOSTILE_SYMBOLS = ["<script>document.title='pwned'</script>", "<img src=x onerror=alert(1)>",
                   "]]>&amp", "operator[]", "esc\x1b]0title\x07", "bidi\u202e", "%s%n", "-dash"]


def cleaned(name):
    """What profd makes of a name: each byte of a control character is spelled out."""
    return "".join(c if c.isprintable() else "".join(f"\\x{b:02x}" for b in c.encode()) for c in name)


def serve(daemon, directory, intervals):
    """A daemon that serves these intervals."""
    return daemon("--no-collect", state_dir=plant(directory, [
        {"machine": MACHINE, "duration": 10, **interval} for interval in intervals]))


def serve_story(daemon, directory):
    return serve(daemon, directory, [{"start": START, "repeat": 20, **EARLY},
                                     {"start": LATE, "repeat": 10, **LATER}])


def serve_hostile(daemon, directory):
    rows = [{"comm": comm, "cgroup": f"/{comm}", "stack": f"main;{symbol}", "count": 10,
             "ns": 10 * PERIOD_NS, "lock": symbol, "type": "mutex", "caller": symbol,
             "cause": symbol, "state": "sleeping", "during": "call"}
            for comm, symbol in zip(HOSTILE_COMMS, HOSTILE_SYMBOLS)]
    return serve(daemon, directory, [{
        "start": START, "machine": {**MACHINE, "host": "<b>&host"},
        "cpu": rows, "waits": rows, "locks": rows,
        "timings": [{"probe": "call", "ns": 10**9, "count": 1, "on_cpu_ns": 10**8}],
        "calls": [{**row, "probe": "call", "duration_ns": 10**9} for row in rows],
        "counters": [{"kind": "notice", "topic": "cpu", "name": "<i>notice</i>", "value": 1}],
    }])


STALL = START + 120
SHOP = {"comm": "python3", "command": "python3 shop.py", "pid": 12, "cgroup": "/system.slice/shop.service",
        "unit": "shop.service"}
REBUILD = "main;python:/srv/shop.py!Cache.refresh@3;python:/srv/shop.py!rebuild_index@9"


def serve_incident(daemon, directory, asleep=False):
    """After two calm minutes, a thread of the shop holds a lock for one, and seven others wait."""
    calm = {
        "machine": {**MACHINE, "busy_ns": 10**10, "idle_ns": 3 * 10**10},
        "cpu": [cpu(SHOP, "main;python:/srv/shop.py!handle@20", 50), cpu(SERVER, "main;work", 20)],
        "memory": [{**SHOP, "stack": "main;remember", "type": "private", "count": 4, "value": 2**20}],
        "processes": [{**SHOP, "cpu_ns": 5 * 10**8, "grown_bytes": 2**20}, {**SERVER, "cpu_ns": 2 * 10**8}],
    }
    waiting = {**SHOP, "cause": "futex", "type": "mutex", "count": 700, "ns": 70 * 10**9}
    stalled = {
        **calm, "cpu": [cpu(SHOP, REBUILD, 1000), cpu(SERVER, "main;work", 20)],
        "waits": [{**waiting, "state": "sleeping", "stack": "main;python:/srv/shop.py!handle@21;futex_wait_[k]"}],
        "blockers": [{**waiting, "stack": REBUILD, "chain": "mutex", "blocker": "python3", "blocker_pid": 12,
                      "blocker_tid": 13, "blocker_kind": "thread", "blocker_state": "running", "blocker_container": "shop"}],
        "symptoms": [{**SHOP, "measure": "lock_waits", "since": STALL, "level": 7, "usual": 0.02}],
    }
    if asleep:
        stalled["cpu"] = calm["cpu"]
        stalled["blockers"][0]["blocker_state"] = "sleeping"
        stalled["waits"].append({**SHOP, "stack": REBUILD, "state": "sleeping", "cause": "timer", "idle": "yes",
                                 "count": 1, "ns": 10**10})
    last = {**stalled, "symptoms": [{**stalled["symptoms"][0], "ended": True}],
            "events": [{"kind": "mark", "detail": "<b>rolled back</b>", "at": 1}, {"kind": "kernel-warning", "at": 2}],
            "kernel_log": [{"at": 2, "text": "WARNING: at ffffffff81234567"}]}
    return serve(daemon, directory, [{"start": START, "repeat": 12, **calm}, {"repeat": 5, **stalled}, last, {"repeat": 6, **calm}])
