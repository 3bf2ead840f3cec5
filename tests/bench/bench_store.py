"""What history costs: bytes a sample beside perf, and generated machines of 16 and 256 CPUs."""

import json
import os
import re
import shutil
import sqlite3
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from harness import TOP, require, run, tool

MB, HOUR, DAY = 2**20, 3600, 86400
NS = 10**9
COMPILE_SECONDS = 40
CLIENTS = 50
MARK_LAST_INTERVAL, MARK_REACHED_DAY = 0, 9


def generate(directory, **settings):
    argv = [tool("generate_store"), directory, *(f"{key}={value}" for key, value in settings.items())]
    return json.loads(run(argv).stdout)


def kept_store(make, tmp_path):
    """The store that `make` writes, and its result. In the folder BENCH_STORES, both last from run to run."""
    state = Path(os.environ.get("BENCH_STORES", tmp_path)) / make.__name__
    result = state.with_suffix(".json")
    if not result.exists():
        shutil.rmtree(state, ignore_errors=True)
        state.parent.mkdir(parents=True, exist_ok=True)
        result.write_text(json.dumps(make(state)))
    return state, json.loads(result.read_text())


def elapsed_ms(action):
    began = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - began)


def median_ms(action, rounds=5):
    return statistics.median(elapsed_ms(action) for _ in range(rounds))


def bench_bytes_a_sample(daemon, report, tmp_path):
    perf, data = require("perf"), tmp_path / "perf.data"
    loop = f"""cd {TOP}; while :; do for file in lib/*.c daemon/store/*.c; do
        {require("gcc")} -O2 -D_GNU_SOURCE -I. -c $file -o /dev/null; done; done"""
    loops = ["bash", "-c", f"for cpu in $(seq {os.cpu_count()}); do timeout {COMPILE_SECONDS} bash -c \"$0\" & done; wait", loop]
    d = daemon()
    d.run([perf, "record", "-F", "99", "--call-graph", "dwarf", "-o", data, "--", *loops])
    samples = d.json("top")["samples"]
    stored = d.json("status")["store_bytes"]  # All of it: names, the log, and a roll-up if there was one.
    theirs = int(re.search(r"SAMPLE events: +(\d+)", run([perf, "report", "--stats", "-i", data]).stdout)[1])
    report("store: bytes a sample", stored / samples, "B",
           peer=("perf record --call-graph dwarf", data.stat().st_size / theirs), ratio_at_most=0.01)


def repeat_backwards(state, start, hours_of_level):
    """Copies the hour that begins at `start` into the hours before it, level by level."""
    with closing(sqlite3.connect(state / "profd.db")) as db, db:
        (last,), = db.execute("SELECT value FROM marks WHERE id = ?", (MARK_LAST_INTERVAL,))
        # An interval has 64 blobs for each id that it takes.
        (ids,), = db.execute("SELECT ? - max(id) + 1 FROM intervals", (last,))
        for level, hours in enumerate(hours_of_level):
            rows = db.execute("SELECT * FROM intervals WHERE level = ? AND end_ns <= ?",
                              (level, (start + HOUR) * NS)).fetchall()
            for back in range(hours * HOUR * NS, 0, -HOUR * NS):
                for _, end_ns, start_ns, duration_ns, source, *rest in rows:
                    copy = (level, end_ns - back, start_ns - back, duration_ns, last + 1, *rest)
                    db.execute(f"INSERT INTO intervals VALUES ({', '.join('?' * len(copy))})", copy)
                    db.execute("INSERT INTO blobs SELECT id + ?, data FROM blobs WHERE id BETWEEN ? AND ?",
                               (64 * (last + 1 - source), 64 * source, 64 * (source + ids) - 1))
                    last += ids
        db.execute("UPDATE marks SET value = ? WHERE id = ?", (last, MARK_LAST_INTERVAL))
        db.execute("DELETE FROM marks WHERE id = ?", (MARK_REACHED_DAY,))


def fourteen_days(state):
    """One hour is generated and rolled up. Copies of it overfill the store, which then tidies itself."""
    start = (int(time.time()) // HOUR - 2) * HOUR
    hour = generate(state, start=start, span="61m", every_table=1)
    repeat_backwards(state, start, [0, 36, 5 * 24, 15 * 24])
    # The newest levels are all but due, which is the most that a query has to read.
    return hour, generate(state, start=start + HOUR + 60, span="8m", every_table=1)


def bench_fourteen_days_of_16_cores(daemon, report, tmp_path):
    state, (hour, full) = kept_store(fourteen_days, tmp_path)
    levels = {level["name"]: level for level in full["store"]["levels"]}
    end = full["store"]["until_ns"]

    report("store: 14 days of 16 cores", full["store_bytes"] / MB, "MB", at_most=512)
    report("store: hours reach back", (end - levels["hour"]["since_ns"]) / NS / DAY, "days", at_least=14)
    report("store: minutes reach back", (end - levels["minute"]["since_ns"]) / NS / HOUR, "hours", at_least=24)
    report("store: writing and rolling up", 100 * (hour["write_ns"] + hour["tidy_ns"]) / (61 * 60 * NS * 16), "% of 16 cores")
    report("store: longest step of tidying", max(hour["longest_step_ns"], full["longest_step_ns"]) / 1e6, "ms")
    report("store: memory at rest", full["rest_bytes"] / MB, "MB", at_most=4)
    report("store: memory between steps of a roll-up", max(hour["tidy_bytes"], full["tidy_bytes"]) / MB, "MB")

    d = daemon("--no-collect", state_dir=state)
    fortnight = ["top", "--since", f"@{end // NS - 14 * DAY}"]
    assert d.json(*fortnight)["samples"] >= 14 * DAY * 16 * 99
    report("store: top over 14 days of 16 cores", median_ms(lambda: d.ctl(*fortnight)), "ms", at_most=500)
    report("store: top over five minutes of 16 cores", median_ms(lambda: d.ctl("top")), "ms", at_most=50)
    night = max(end // NS - 23 * HOUR, levels["minute"]["since_ns"] // NS)
    pids = d.json("top", "--sort", "pid", "-n", "0", "--since", f"@{night}", "--until", f"@{night + 1}")
    assert pids["observed_ns"] == 60 * NS and all(row["pid"] for row in pids["rows"])


def bench_50_clients_at_once(daemon, report, tmp_path):
    """Each is a profctl that asks for `top` over five minutes of 16 cores, and no two have the same window."""
    state, (_, full) = kept_store(fourteen_days, tmp_path)
    d, end = daemon("--no-collect", state_dir=state), full["store"]["until_ns"] // NS

    def ask(client):
        until = end - 10 * client
        return elapsed_ms(lambda: d.ctl("top", "--since", f"@{until - 300}", "--until", f"@{until}"))

    with ThreadPoolExecutor(CLIENTS) as pool:
        slowest = [max(pool.map(ask, range(CLIENTS))) for _ in range(3)]
    report(f"store: the slowest of {CLIENTS} clients at once", statistics.median(slowest) / 1000, "s", at_most=2)


def raw_data_of_256_cpus(state):
    """Five minutes, in a store whose `retention` is too short for any roll-up."""
    return generate(state, cpus=256, cgroups=1000, span="5m", retention="7m")


def bench_children_of_256_cpus(daemon, report, tmp_path):
    state, size = kept_store(raw_data_of_256_cpus, tmp_path)
    assert [level["name"] for level in size["store"]["levels"]] == ["raw"]
    d, answers = daemon("--no-collect", state_dir=state), []
    ms = elapsed_ms(lambda: answers.append(d.json("top", "--children")))
    assert answers[0]["samples"] == size["samples"]
    peak_kb = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{d.pid}/status").read_text())[1])
    report("store: top --children over five raw minutes of 256 CPUs", ms / 1000, "s", at_most=60)
    report("store: the daemon's peak memory meanwhile", peak_kb / 1024, "MB", at_most=256)


def bench_five_minutes_of_2_cores(daemon, report, tmp_path):
    generate(tmp_path / "state", cpus=2, span="6m")
    d = daemon("--no-collect", state_dir=tmp_path / "state")
    report("store: top over five minutes of 2 cores", median_ms(lambda: d.ctl("top")), "ms", at_most=50)


def bench_256_cpus(daemon, report, tmp_path):
    """A little over a minute of the large machine, and of one a tenth of its size."""
    start = int(time.time()) // HOUR * HOUR - HOUR
    small, large = (generate(tmp_path / str(cpus), cpus=cpus, cgroups=cgroups, start=start, span="70s")
                    for cpus, cgroups in [(26, 100), (256, 1000)])
    for size, cpus in [(small, 26), (large, 256)]:
        d = daemon("--no-collect", state_dir=tmp_path / str(cpus))
        assert d.json("top")["samples"] == size["samples"]
        size["top_ms"] = median_ms(lambda: d.ctl("top", "--sort", "unit"), 3)

    report("store: one write of 256 CPUs and 1,000 cgroups", large["write_ns"] / large["intervals"] / 1e6, "ms", at_most=1000)
    for name, key, scale, unit in [("writing", "write_ns", 1e6, "ms"), ("rolling up", "tidy_ns", 1e6, "ms"),
                                   ("top by unit", "top_ms", 1, "ms"), ("peak memory", "peak_rss_bytes", MB, "MB"),
                                   ("size", "store_bytes", MB, "MB")]:
        report(f"store: {name} at ten times the size", large[key] / scale, unit,
               peer=("a tenth", small[key] / scale), ratio_at_most=10)
