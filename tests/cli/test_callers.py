"""callers and callees against planted stacks."""

import pytest

from cli.windows import interval, refusal, serve

STACKS = {
    "main;read_config;parse;libc.so.6!memcpy": 300,
    "main;serve;parse;libc.so.6!memcpy": 100,
    "main;serve;parse": 50,
    "main;serve;send;libc.so.6!memcpy": 197,
    "main;rare;libc.so.6!memcpy": 2,
    "main;rarer;libc.so.6!memcpy": 1,
    "main;serve;write_[k];memcpy_[k]": 30,
    "main;libc.so.6!memset": 20,
    "main;" + "down;" * 50 + "bottom": 100,
    "main;even;odd;even;odd;stop": 100,
    "main;Vec::operator[](int);native_spin_slowpath_[k]": 60,
    "main;libx.so!0x1230": 40,
}


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    rows = [{"stack": stack, "count": count} for stack, count in STACKS.items()]
    return serve(module_daemon, tmp_path_factory.mktemp("callers"), [interval(0, cpu=rows)])


def tree(d, *words):
    return [(row["depth"], row["symbol"], row["samples"]) for row in d.json(*words)["rows"]]


@pytest.mark.sanitize
def test_callers_branch_by_weight_and_sum_what_is_pruned(d):
    words = ["callers", "memcpy", "--in", "libc*"]
    assert tree(d, *words) == [
        (0, "memcpy", 600), (1, "parse", 400), (2, "read_config", 300), (3, "main", 300),
        (2, "serve", 100), (3, "main", 100), (1, "send", 197), (2, "serve", 197), (3, "main", 197),
        (1, "", 3)]
    rows = d.json(*words)["rows"]
    assert (rows[0]["percent"], rows[0]["total_percent"], rows[2]["percent"]) == (100, 60, 50)
    assert rows[-1]["pruned"] == 2
    assert (1, "rarer", 1) in tree(d, *words, "--threshold", "0")
    assert tree(d, *words, "--depth", 1, "-t", "40%") == [
        (0, "memcpy", 600), (1, "parse", 400), (1, "", 200)]


def test_the_text_is_a_tree(d):
    lines = d.ctl("callers", "memcpy", "--in", "libc.so.6").stdout.split("\n\n")[1].splitlines()
    column = lines[0].index("Function")
    assert [line[column:] for line in lines[1:]] == [
        "[.] memcpy",
        "|- [.] parse",
        "|  |- [.] read_config",
        "|  |  [.] main",
        "|  `- [.] serve",
        "|     [.] main",
        "|- [.] send",
        "|  [.] serve",
        "|  [.] main",
        "`- (2 more, below 1%)"]


def test_branches_that_come_to_nothing_get_no_line(daemon, tmp_path):
    d = serve(daemon, tmp_path, [interval(0, cpu=[{"stack": "main;often;f", "count": 10**5}, {"stack": "main;once;f"}])])
    assert tree(d, "callers", "f")[-1] == (1, "", 1)
    assert d.ctl("callers", "f").stdout.endswith("`- [.] often\n100.00%  16m 40s  app     [.] main\n")


def test_callees_have_self_time(d):
    rows = d.json("callees", "serve")["rows"]
    assert [(row["depth"], row["symbol"], row["samples"], row["self_ns"] // 10**7) for row in rows] == [
        (0, "serve", 377, 0), (1, "send", 197, 0), (2, "memcpy", 197, 197), (1, "parse", 150, 50),
        (2, "memcpy", 100, 100), (1, "write", 30, 0), (2, "memcpy", 30, 30)]
    assert [row["kernel"] for row in rows][-3:] == [False, True, True]


def test_recursion_is_counted_once(d):
    assert tree(d, "callers", "down") == [(0, "down", 100), (1, "main", 100)]
    assert tree(d, "callees", "down") == [(0, "down", 100), (1, "bottom", 100)]
    assert tree(d, "callers", "bottom") == [(0, "bottom", 100), (1, "down", 100), (2, "main", 100)]
    assert [row["recursive"] for row in d.json("callers", "bottom")["rows"]] == [False, True, False]


def test_mutual_recursion_keeps_every_edge(d):
    for command, names in ("callers", "even odd even main"), ("callees", "even odd even odd stop"):
        assert tree(d, command, "even") == [(i, name, 100) for i, name in enumerate(names.split())]


@pytest.mark.parametrize("typed, symbol", [
    ("Vec::operator[](int)", "Vec::operator[](int)"), ("Vec::operator[]", "Vec::operator[](int)"),
    ("[libx.so+0x1230]", "[libx.so+0x1230]"), ("*set", "memset"), ("rare", "rare"),
    ("spin_slowpath", "native_spin_slowpath")])
def test_a_name_may_be_pasted_or_shortened(d, typed, symbol):
    assert d.json("callers", typed)["symbol"] == symbol


def test_an_ambiguous_pattern_lists_its_candidates(d):
    result = d.ctl("callers", "mem*", check=False)
    assert result.returncode == 1 and "ambiguous" in result.stderr and "memset" in result.stdout
    reply = d.json("callers", "mem*", check=False)
    assert [(row["symbol"], row["dso"], row["percent"]) for row in reply["candidates"]] == [
        ("memcpy", "libc.so.6", 60), ("memcpy", "[kernel]", 3), ("memset", "libc.so.6", 2)]
    assert tree(d, "callers", "mem*", "--merge")[0] == (0, "mem*", 650)


def test_one_name_in_two_places_is_merged_with_a_note(d):
    reply = d.json("callers", "memcpy")
    assert reply["rows"][0]["samples"] == 630 and "--in '[kernel]'" in reply["notices"][0]
    assert tree(d, "callers", "memcpy", "--kernel")[0] == (0, "memcpy", 30)


def test_an_unknown_function_gets_a_suggestion(d):
    assert "did you mean 'serve'?" in refusal(d.ctl("callees", "sevre", check=False), 1)
    assert "of libz" in refusal(d.ctl("callees", "serve", "--in", "libz", check=False), 1)


@pytest.mark.parametrize("held_up", [[], [{"stack": "main;read;schedule_[k]", "ns": 10**9}]])
def test_a_function_seen_only_in_idle_waits_has_callers(daemon, tmp_path, held_up):
    idle = {"stack": "main;park;schedule_[k]", "idle": "yes", "ns": 5 * 10**9}
    d = serve(daemon, tmp_path, [interval(0, waits=[idle, *held_up])])
    reply = d.json("callers", "park", "--signal", "waits")
    assert [(row["symbol"], row["ns"]) for row in reply["rows"]] == [("park", 5 * 10**9), ("main", 5 * 10**9)]
    assert reply["hidden_ns"] == 0 and "idle threads" in reply["notices"][0]
