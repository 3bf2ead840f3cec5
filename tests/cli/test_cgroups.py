"""profctl cgroups on planted history."""

import pytest

from cli.planted import plant

S = 10**9
SCOPE = f"docker-{'0123456789abcdef' * 4}.scope"
WEB, DB = "/system.slice/web.service", f"/system.slice/{SCOPE}"
NAMES = {"/": {}, "/system.slice": {"unit": "system.slice"}, WEB: {"unit": "web.service"},
         f"{WEB}/worker": {"unit": "web.service"}, DB: {"unit": SCOPE, "container": "db"},
         "/user.slice": {"unit": "user.slice"}}


def at(cgroup, **fields):
    return {"cgroup": cgroup, **NAMES[cgroup], **fields}


def account(cgroup, cpu, memory=None):
    return at(cgroup, value=[cpu * S, cpu * S // 2, cpu * S // 2, None, S, 0, 0, memory])


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    interval = {
        "accounts": [account("/", 16), account("/system.slice", 10), account(WEB, 4, 100),
                     account(f"{WEB}/worker", 3), account(DB, 6, 900), account("/user.slice", 5)],
        "cpu": [at(WEB, stack="main;accept", ns=S), at(f"{WEB}/worker", stack="main;render", ns=3 * S),
                at(DB, stack="main;scan", ns=6 * S), {"comm": "[softirq]", "stack": "rx_[k]", "ns": 9 * S}],
        "waits": [at(f"{WEB}/worker", stack="read", ns=2 * S), at(WEB, stack="poll", ns=S, idle="yes")],
        "locks": [at(DB, stack="f_[k]", ns=5000)],
    }
    later = {"accounts": [account(WEB, 1, 70), account(DB, 0, 950)]}
    return module_daemon("--no-collect", state_dir=plant(tmp_path_factory.mktemp("state"),
                                                         [{"start": -60, **interval}, later]))


def column(d, key, *args):
    return [row[key] for row in d.json("cgroups", *args)["rows"]]


@pytest.mark.sanitize
def test_a_row_sums_totals_keeps_the_peak_and_includes_its_children(d):
    (row,) = [row for row in d.json("cgroups")["rows"] if row["cgroup"] == WEB]
    assert (row["unit"], row["cpu_ns"], row["memory_bytes"]) == ("web.service", 5 * S, 100)
    assert (row["throttled_ns"], row["cache_bytes"], row["cpu_pressure_ns"]) == (None, None, 2 * S)
    assert (row["wait_ns"], row["hottest"], row["hottest_percent"]) == (2 * S, "render", 75)
    assert (column(d, "hottest")[0], column(d, "lock_ns")[0]) == ("scan", 5000)


@pytest.mark.sanitize
def test_table_and_tree_order(d):
    assert column(d, "cgroup") == ["/", "/system.slice", DB, WEB, "/user.slice", f"{WEB}/worker"]
    assert column(d, "cgroup", "--tree") == ["/", "/system.slice", DB, WEB, f"{WEB}/worker", "/user.slice"]
    assert column(d, "depth", "--tree") == [0, 1, 2, 2, 3, 1]
    assert column(d, "cgroup", "--tree", "--sort", "memory", "-n", "1") == ["/", "/system.slice", DB]
    text = d.ctl("cgroups", "--tree").stdout
    assert "      worker" in text and "docker-0123456789ab*.scope [db]" in text and "Throttled" not in text


def test_units_and_containers_count_each_cgroup_once(d):
    rows = d.json("cgroups", "--by", "unit")["rows"]
    assert [(row["unit"], row["cpu_ns"], row["sampled_ns"]) for row in rows] == [
        (SCOPE, 6 * S, 6 * S), ("web.service", 5 * S, 4 * S)]
    assert column(d, "container", "--by", "container") == ["db"]
    assert column(d, "cgroup", "--unit", "web") == [WEB, f"{WEB}/worker"]
    assert column(d, "cgroup", "--container", "db") == [DB]


def test_long_names_keep_the_columns_in_line(daemon, tmp_path):
    pod = {"cgroup": f"/kubepods.slice/{SCOPE}", "unit": SCOPE, "container": "production/web-5d8f7c9b6d-x7k2p/nginx"}
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [{
        "start": -60, "cpu": [{**pod, "stack": "serve"}, at(WEB, stack="serve")]}]))
    lines = d.ctl("cgroups", "--by", "unit").stdout.splitlines()
    (title,) = [line for line in lines if "Hottest" in line]
    assert [line.index("100% serve") for line in lines if "serve" in line] == [title.index("Hottest")] * 2


@pytest.mark.parametrize("order, words", [
    ("throttled", "the cpu controller is not enabled"), ("memory", "the memory controller is not enabled"),
    ("cache", "resctrl"), ("wait", "no row had any waits")])
def test_sorting_by_a_figure_that_no_row_has_says_so(daemon, tmp_path, order, words):
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [
        {"start": -60, "accounts": [account(DB, 1), account(WEB, 2)]}]))
    assert column(d, "cgroup", "--sort", order) == [WEB, DB]
    text = " ".join(d.ctl("cgroups", "--sort", order).stdout.split())
    assert words in text and "sorted by CPU" in text


def test_a_parent_is_never_less_than_its_children(daemon, tmp_path):
    def used(cgroup, user, kernel, memory=None):
        return at(cgroup, value=[user + kernel, user, kernel, None, 0, 0, 0, memory])

    # The slice's time is divided by other ticks than its children's, and the root was read early.
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [{"start": -60, "accounts": [
        used("/", 10, 10), used("/system.slice", 42, 158, 50), used(WEB, 136, 4, 80), used(DB, 20, 10)]}]))
    rows = d.json("cgroups", "--tree")["rows"]
    assert [(row["cpu_ns"], row["user_ns"], row["kernel_ns"], row["memory_bytes"]) for row in rows] == [
        (200, 156, 44, None), (200, 156, 44, 80), (140, 136, 4, 80), (30, 20, 10, None)]


def test_a_unit_is_throttled_when_a_cgroup_inside_it_is(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [{"start": -60, "accounts": [
        at(WEB, value=[S, S, 0, 0]), at(f"{WEB}/worker", value=[S, S, 0, 3 * S])]}]))
    assert column(d, "throttled_ns", "--by", "unit") == [3 * S]


def test_a_filter_on_processes_says_that_only_samples_are_shown(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [{
        "start": -60, "accounts": [account(WEB, 2)], "cpu": [at(WEB, comm="web", stack="f", ns=S)]}]))
    assert column(d, "cpu_sampled", "--comm", "web") == [True]
    assert "only the sampled columns" in d.json("cgroups", "--comm", "web")["notices"][0]


def test_wrong_usage_and_an_empty_answer(d):
    for args in ["--by", "unit", "--tree"], ["--sort", "colour"]:
        result = d.ctl("cgroups", *args, check=False)
        assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert "match the filter" in d.ctl("cgroups", "--unit", "nothing").stdout.lower()
