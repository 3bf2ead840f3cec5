"""top against planted stores: its JSON, every sort key and every filter."""

import re

import pytest

from cli.windows import SECOND, at, by, interval, serve, span

WEB = {"pid": 10, "comm": "nginx", "uid": 33, "unit": "web.service",
       "cgroup": "/system.slice/web.service"}
ID = "0123456789ab" + "c" * 52
# Counts are powers of two, so that a total tells which rows are in it.
CPU = [
    {**WEB, "thread": "worker", "context": "user", "stack": "main;serve;libc.so.6!memcpy", "count": 1},
    {**WEB, "thread": "logger", "context": "kernel", "during": "fsync;nfs_fsync",
     "during_buckets": "800;500", "stack": "main;libc.so.6!fsync;[nfs]!nfs_flush", "count": 2},
    {**WEB, "pid": 11, "thread": "worker", "context": "kernel", "during": "fsync",
     "during_buckets": "500", "stack": "main;serve;memcpy_[k]", "count": 4},
    {"pid": 20, "comm": "a-very-long-nam", "thread": "main", "uid": 0, "unit": "webhook.service",
     "cgroup": "/system.slice/web.service2", "context": "user", "run": 77,
     "stack": "main;libc.so.6!memcpy", "count": 8},
    {"pid": 30, "comm": "postgres", "thread": "main", "uid": 70, "unit": f"docker-{ID}.scope",
     "cgroup": f"/machine.slice/docker-{ID}.scope/sub", "container": "prod/db-0/pg",
     "context": "user", "stack": "main;libssl.so!0x1230", "count": 16},
    {"comm": "[softirq]", "context": "softirq", "cpu": 1, "stack": "net_rx_[k]", "count": 32},
    {"comm": "[hardirq]", "context": "hardirq", "cpu": 5, "stack": "handle_irq_[k]", "count": 64},
]
WAITS = [
    {**WEB, "cause": "NFS", "stack": "main;rpc_wait_[k]", "count": 1, "ns": 1 * SECOND},
    {**WEB, "cause": "poll", "idle": "yes", "stack": "main;ep_poll_[k]", "count": 2, "ns": 2 * SECOND},
    {**WEB, "cause": "poll", "idle": "yes", "during": "query", "stack": "query;ep_poll_[k]",
     "count": 4, "ns": 4 * SECOND},
    {"comm": "sshd", "cause": "poll", "idle": "yes", "stack": "poll_[k]", "count": 8, "ns": 8 * SECOND},
]
LOCKS = [
    {**WEB, "class": "mmap_lock", "stack": "main;do_mmap_[k]", "count": 100, "ns": 1000},
    {**WEB, "class": "zone.lock", "stack": "main;rmqueue_[k]", "count": 1, "ns": 3000},
]
COUNTERS = [
    {"kind": "loss", "topic": "cpu", "name": "map full", "value": 5},
    {"kind": "loss", "topic": "daemon", "name": "disk full", "value": 2},
    {"kind": "loss", "topic": "locks", "name": "nested", "value": 100},
    {"kind": "notice", "topic": "waits", "name": "the governor lowered the rate", "value": 4 * SECOND},
    {"kind": "probe", "topic": "fsync", "name": "watched_ns", "value": 10 * SECOND},
]
MACHINE = {"host": "box", "kernel": "6.1.99", "event": "cpu-clock", "frequency": 100, "cpus": 8}


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    return serve(module_daemon, tmp_path_factory.mktemp("top"), [
        interval(0, cpu=CPU, waits=WAITS, locks=LOCKS, counters=COUNTERS, machine=MACHINE)])


@pytest.mark.sanitize
def test_the_default_is_flat_and_merged_over_processes(d):
    top = d.json("top")
    assert (top["samples"], top["total_ns"]) == (127, 1270 * 10**6)
    assert [(row["dso"], row["symbol"], row["kernel"], row["samples"]) for row in top["rows"]] == [
        ("[kernel]", "handle_irq", True, 64), ("[kernel]", "net_rx", True, 32),
        ("libssl.so", "[libssl.so+0x1230]", False, 16), ("libc.so.6", "memcpy", False, 9),
        ("[kernel]", "memcpy", True, 4), ("[nfs]", "nfs_flush", True, 2)]
    assert top["rows"][3] == {"dso": "libc.so.6", "symbol": "memcpy", "kernel": False, "samples": 9,
                              "self_ns": 90 * 10**6, "self_percent": pytest.approx(900 / 127)}


@pytest.mark.parametrize("key, rows", {
    "dso": {"[kernel]": 100, "libssl.so": 16, "libc.so.6": 9, "[nfs]": 2},
    "comm": {"nginx": 7, "a-very-long-nam": 8, "postgres": 16, "[softirq]": 32, "[hardirq]": 64},
    "thread": {"worker": 5, "logger": 2, "main": 24, "": 96},
    "pid": {10: 3, 11: 4, 20: 8, 30: 16, None: 96},
    "uid": {33: 7, 0: 8, 70: 16, None: 96},
    "cgroup": {WEB["cgroup"]: 7, CPU[3]["cgroup"]: 8, CPU[4]["cgroup"]: 16, "": 96},
    "unit": {"web.service": 7, "webhook.service": 8, CPU[4]["unit"]: 16, "": 96},
    "container": {"prod/db-0/pg": 16, "": 111},
    "context": {"user": 25, "kernel": 6, "softirq": 32, "hardirq": 64},
    "cpu": {1: 32, 5: 64, None: 31},
    "during": {"fsync;nfs_fsync": 2, "fsync": 4, "": 121},
}.items())
def test_sort_key(d, key, rows):
    assert by(d.json("top", "--sort", key), key) == rows


def test_sort_keys_combine_and_keep_the_kernels_functions_apart(d):
    rows = d.json("top", "--sort", "symbol", "--sort", "pid", "--comm", "nginx")["rows"]
    assert [(row["pid"], row["symbol"]) for row in rows] == [
        (11, "memcpy"), (10, "nfs_flush"), (10, "memcpy")]
    same_name = [row for row in d.json("top", "--sort", "symbol")["rows"] if row["symbol"] == "memcpy"]
    assert [(row["kernel"], row["samples"]) for row in same_name] == [(False, 9), (True, 4)]


@pytest.mark.parametrize("words, samples", [
    ("--kernel", 102), ("-k", 102), ("--user", 25),
    ("--pid 10", 3), ("-p 10,30", 19), ("-p 11 -p20", 12), ("--pid 1", 0),
    ("--comm nginx", 7), ("--comm *g*", 31), ("--comm ngin", 0), ("--comm [softirq]", 32),
    ("--comm a-very-long-name-indeed", 8), ("--thread log*", 2),
    ("--uid 33", 7), ("--uid 0", 8), ("--uid root", 8),
    ("--cgroup /system.slice", 15), ("--cgroup system.slice/web.service/", 7), ("--cgroup /", 31),
    ("--cgroup /sys/fs/cgroup/machine.slice", 16), ("--cgroup /*/docker-*", 16), ("--cgroup /system", 0),
    ("--unit web", 7), ("-u web.service", 7), ("-u web*", 15), ("-u *.scope", 16),
    ("-u system.slice", 15), ("-u *", 31),
    ("--container pg", 16), ("--container prod/db-0", 16), ("--container 0123456789ab", 16),
    ("--container db", 0),
    ("--dso libc*", 9), ("--dso [kernel]", 100), ("--dso nfs", 2), ("--dso [nfs]", 2), ("--dso app", 0),
    ("--context softirq", 32), ("--context hardirq", 64),
    ("--cpu 1", 32), ("--cpu 0,4-7", 64), ("--cpu 0", 0),
    (f"--run 77 --since {at(0)}", 8), (f"--run 7 --since {at(0)}", 0),
    ("--during fsync", 6), ("--during nfs_fsync", 2), ("--during sync", 0),
    # Bucket 500 is at 0.85 ms, and bucket 800 at 0.54 s.
    ("--during fsync --slower-than 100ms", 2), ("--during nfs_fsync --slower-than 100ms", 0),
    ("--during fsync --slower-than 100us", 6), ("--slower-than 100ms", 2),
    # Bucket 800 reaches to 553.6 ms, and is taken whole, as `why` takes it.
    ("--slower-than 553ms", 2), ("--slower-than 554ms", 0),
    ("--label thread=worker --label pid=11", 4),
    ("-ku web --thread worker", 4),
])
def test_filter(d, words, samples):
    top = d.json("top", *words.split())
    assert top["samples"] == sum(row["samples"] for row in top["rows"]) == samples
    assert ("empty" in top) == (samples == 0)


def test_a_cgroup_may_be_given_as_its_directory(d, cgroup):
    gone = cgroup.path.parent / "system.slice" / "web.service"
    assert d.json("top", "--cgroup", gone)["samples"] == 7


def test_a_run_brings_its_own_window(daemon, tmp_path):
    run = interval(0)["start"] * 10 % 99999999 + 1
    d = serve(daemon, tmp_path, [interval(-10), interval(0, cpu=[{"run": run, "stack": "f"}]), interval(10),
                                 interval(20, timings=[{"run": run, "probe": "p"}]), interval(30, repeat=300)])
    top = d.json("top", "--run", run)
    assert (top["samples"], span(top), top["observed_ns"]) == (1, (0, 30), 30 * SECOND)
    assert span(d.json("top", "--run", run, "--until", at(60))) == (0, 60)
    assert span(d.json("top", "--run", run, "--since", at(-10))) == (-10, 30)


@pytest.mark.parametrize("words, line", [
    ("--comm ngnix", "did you mean --comm 'nginx'?"),
    ("--dso libc", "did you mean --dso 'libc.so.6'?"),
    ("--during fsnyc", "No call 'fsnyc' was watched in this window; did you mean 'fsync'?"),
    ("--signal waits --user", "Waits happen in the kernel"),
    ("--pid 1", "No samples in this window match the filter."),
    ("--signal waits --comm sshd", "are of idle threads; --all shows them"),
])
def test_an_empty_result_says_why(d, words, line):
    assert line in d.ctl("top", *words.split()).stdout


def test_the_limit_cuts_rows_and_not_totals(d):
    top = d.json("top", "-n", 2)
    assert (len(top["rows"]), top["row_count"], top["samples"]) == (2, 6, 127)
    assert "2 of 6 rows are shown" in d.ctl("top", "-n2").stdout


@pytest.mark.parametrize("words", ["", "--children", "--sort pid,symbol", "--sort pid,symbol --children"])
def test_a_limit_shows_the_first_of_all_rows(daemon, tmp_path, words):
    rows = [{"pid": i % 7, "stack": f"main;g{i % 11};f{i % 500}", "count": 1 + i * i % 53} for i in range(2000)]
    d = serve(daemon, tmp_path, [interval(0, cpu=rows)])
    few, every = (d.json("top", "-n", limit, *words.split()) for limit in (20, 0))
    assert few["rows"] == every["rows"][:20] and few["row_count"] == len(every["rows"]) >= 500
    assert sum(row["samples"] for row in every["rows"]) == sum(row["count"] for row in rows)


def test_limit_0_shows_all(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(0, cpu=[{"stack": f"f{i}"} for i in range(200)])])
    assert len(d.json("top")["rows"]) == 30
    assert len(d.json("top", "--limit", 0)["rows"]) == 200


def test_idle_waits_are_hidden_unless_inside_a_call(d):
    top = d.json("top", "--signal", "waits", "--sort", "cause")
    assert by(top, "cause", "self_ns") == {"poll": 4 * SECOND, "NFS": SECOND}
    assert top["hidden_ns"] == 10 * SECOND
    assert d.json("top", "--signal", "waits", "--comm", "nginx")["hidden_ns"] == 2 * SECOND
    assert "10.0 s of waiting" in d.ctl("top", "--signal", "waits").stdout
    everything = d.json("top", "--signal", "waits", "--all")
    assert (everything["total_ns"], everything["hidden_ns"]) == (15 * SECOND, 0)


def test_locks_rank_by_time_and_not_by_count(d):
    top = d.json("top", "--signal", "locks", "--sort", "class")
    assert [(row["class"], row["self_percent"]) for row in top["rows"]] == [
        ("zone.lock", 75), ("mmap_lock", 25)]


def test_losses_and_notices_go_with_their_signal(d):
    cpu, waits = d.json("top"), d.json("top", "--signal", "waits")
    assert (cpu["lost"], cpu["losses"]) == (7, {"map full": 5, "disk full": 2})
    assert (waits["lost"], d.json("top", "--signal", "locks")["lost"]) == (2, 102)
    assert "the governor lowered the rate (for 4.00 s of this window)" in waits["notices"]
    assert not any("governor" in notice for notice in cpu["notices"])
    assert re.search(r"7 samples were lost.*map full: 5", d.ctl("top").stdout)


def test_the_text_has_a_header_and_pastes_cleanly(d):
    text = d.ctl("top", "--kernel").stdout
    for words in ("box", "Linux 6.1.99", "cpu-clock at 100 Hz", "102 samples", "0.10 cores used",
                  "Percentages are of what matches the filter, which is 80.3% of all CPU time"):
        assert words in text
    assert re.search(r"^62\.75% +640 ms +64 +\[kernel\] +\[k\] handle_irq$", text, re.M)
    assert text.isascii() and not re.search(r"[\t\x1b]| $", text, re.M)
    assert max(map(len, text.split("\nNote:")[0].splitlines())) <= 80


def test_time_without_names_is_summed_in_a_note(d):
    assert "13% of this profile is in code with no names (libssl.so 13%)" in d.ctl("top").stdout
    assert "no names" not in d.ctl("top", "--kernel").stdout


def test_an_interpreter_that_dominates_is_named_with_its_switch(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(0, cpu=[
        {"comm": "python3", "stack": "main;_PyEval_EvalFrameDefault", "count": 5},
        {"comm": "cc1", "stack": "main;parse", "count": 95}])])
    assert "PYTHONPERFSUPPORT" in d.ctl("top", "--comm", "python3").stdout
    assert "PYTHONPERFSUPPORT" not in d.ctl("top").stdout


def test_without_debug_information_srcline_shows_offsets(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(0, cpu=[
        {"stack": "main;work+0x10", "count": 3}, {"stack": "main;work+0x24", "count": 1}])])
    top = d.json("top", "--sort", "srcline")
    assert by(top, "srcline") == {"work+0x10": 3, "work+0x24": 1}
    assert any("debug information" in notice for notice in top["notices"])


@pytest.mark.sanitize
def test_children_count_each_sample_once(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(0, cpu=[
        {"stack": "main;" + "down;" * 50 + "leaf", "count": 50},
        {"stack": "main;" + "even;odd;" * 25 + "even", "count": 30},
        {"stack": "[truncated];down;read_[k];copy_[k]", "count": 20}])])
    top = d.json("top", "--children")
    assert by(top, "symbol", "children_percent") == {
        "main": 80, "down": 70, "leaf": 50, "even": 30, "odd": 30, "read": 20, "copy": 20}
    assert [row["symbol"] for row in top["rows"]][:3] == ["main", "down", "leaf"]
    assert by(top, "symbol", "self_percent")["even"] == 30
    assert any("20% of this profile has stacks that were cut short" in n for n in top["notices"])
    assert by(d.json("top", "--children", "--sort", "dso"), "dso", "children_percent") == {
        "app": 100, "[kernel]": 20}
    assert by(d.json("top", "--children", "-k"), "symbol", "children_percent") == {
        "read": 100, "copy": 100}


@pytest.mark.sanitize
def test_names_stay_text_in_every_view(daemon, tmp_path):
    name = "a \"b\"\n<script>\x1b[2J%s%n\u202e"
    shown = "a \"b\"\\x0a<script>\\x1b[2J%s%n\\xe2\\x80\\xae"
    row = {"comm": f"x;{name}", "stack": f"{name};mid;{name}", "count": 50}
    d = serve(daemon, tmp_path, [interval(0), interval(300, cpu=[row])])
    for words in (["top", "--sort", "comm,symbol"], ["callers", "mid"], ["callees", "mid"],
                  ["callers", name], ["timeline", "--by", "comm"], ["timeline", "--heat"],
                  ["diff"], ["diff", "--signal", "cpu"], ["top", "--comm", row["comm"]]):
        text = d.ctl(*words).stdout
        assert shown in text and not re.search("[\x00-\x09\x0b-\x1f\u202e]", text), words
        assert repr(shown)[1:-1] in repr(d.json(*words)), words
    assert d.json("top", "--comm", row["comm"])["samples"] == 50
    assert "\\xff" in d.ctl("top", "--comm", b"\xff").stdout
