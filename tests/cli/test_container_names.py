"""Wherever a row is one process, it tells that process's container."""
import pytest

from cli.windows import SECOND, at, by, interval, serve

ID = "c" * 64
INSIDE = {"pid": 30, "comm": "postgres", "command": "postgres", "unit": f"docker-{ID}.scope",
          "cgroup": f"/system.slice/docker-{ID}.scope", "container": "orders-db"}
OUTSIDE = {"pid": 10, "comm": "nginx", "command": "nginx", "unit": "web.service", "cgroup": "/system.slice/web.service"}


def rows(who):
    return {
        "cpu": [{**who, "stack": "main;work", "count": 100}],
        "waits": [{**who, "cause": "NFS", "stack": "main;rpc_wait_[k]", "ns": SECOND}],
        "locks": [{**who, "class": "mmap_lock", "stack": "main;do_mmap_[k]", "ns": 1000}],
        "timings": [{**who, "probe": "fsync", "ns": 1000}],
        "calls": [{**who, "probe": "fsync", "duration_ns": 1000}],
        "processes": [{**who, "serial": who["pid"], "cpu_ns": SECOND, "grown_bytes": 100 << 20}],
        "memory": [{**who, "stack": "main;remember", "count": 400, "value": 100 << 20}],
        "events": [{**who, "kind": "oom-kill", "at": 1, "detail": who["cgroup"], "limit_bytes": 128 << 20}],
    }


def together(start, *processes):
    watched = {"kind": "probe", "topic": "fsync", "name": "watched_ns", "value": 10 * SECOND}
    return interval(start, counters=[watched], **{
        table: [row for who in processes for row in rows(who)[table]] for table in rows(OUTSIDE)})


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    """The container goes by its id at first. Later its pid is used again, outside it."""
    return serve(module_daemon, tmp_path_factory.mktemp("containers"), [
        together(0, {**INSIDE, "container": ID[:12]}, OUTSIDE), together(10, INSIDE, OUTSIDE),
        together(20, {**OUTSIDE, "pid": 30, "comm": "cron"})])


@pytest.mark.parametrize("words", [
    "top --sort pid", "top --sort pid,comm,symbol", "waits --by pid", "locks --by pid", "latency --by pid",
    "latency fsync --by pid", "latency fsync --slowest", "ps", "diff --signal cpu --sort pid"])
def test_a_view_names_the_container_of_a_process_and_only_of_that(d, words):
    lines = d.ctl(*words.split(), "--since", at(10), "--until", at(20)).stdout.splitlines()
    named = [line.split() for line in lines if "orders-db" in line]
    assert named and all("30" in line and "nginx" not in line for line in named)


@pytest.mark.parametrize("view, words", [("memory", "orders-db"), ("events", "(30 in orders-db) grew by")])
def test_a_process_that_grew_has_its_container(d, view, words):
    lines = d.ctl(view, "--since", at(10), "--until", at(20)).stdout.splitlines()
    named = [line for line in lines if words in line]
    assert named and all("postgres" in line for line in named)


def test_a_name_that_is_found_late_does_not_split_a_process(d):
    top = d.json("top", "--sort", "pid", "--since", at(0), "--until", at(20))
    assert by(top, "pid") == {30: 200, 10: 200}
    assert {row["pid"]: row.get("container") for row in top["rows"]} == {30: "orders-db", 10: None}


def test_a_later_process_with_the_same_pid_is_not_put_in_the_container(d):
    top = d.json("top", "--sort", "pid,comm", "--pid", "30", "--since", at(0))
    assert {row["comm"]: row.get("container") for row in top["rows"]} == {"postgres": "orders-db", "cron": None}
