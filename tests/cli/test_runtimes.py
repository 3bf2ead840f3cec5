"""What the views make of the frames of languages, and of those of their runtimes."""

import gzip
import json

import pytest
from cli.export_readers import fields, page_data, scalars, svg_boxes
from cli.planted import plant

START = 1_700_000_040
WINDOW = ("--since", f"@{START}", "--until", f"@{START + 86400}")
EVAL = "python=python3!eval"
MAIN = f"main;python=python3!Py_RunMain;python:/app/shop.py!<module>@30;{EVAL}"
TOTAL = "python:/app/cart.py!Cart.total"
PYTHON = {"comm": "shop", "runtime": "python"}


def rows(pid):
    return [{**PYTHON, "pid": pid, "stack": f"{MAIN};{stack}", "count": count} for stack, count in [
        (f"{TOTAL}@12;{EVAL}", 30),
        (f"{TOTAL}@14;{EVAL};python=python3!0x1234", 10),
        (f"{TOTAL}@14;{EVAL};libc.so.6!malloc", 5),
        (f"{TOTAL}@15;{EVAL};_json.so!encode;python=python3!PyDict_Next", 20),
        (f"{TOTAL}@15;python:![garbage collector];python=python3!collect", 15),
    ]] + [{"comm": "java", "runtime": "java", "stack": "java=libjvm.so!gc_thread", "count": 12},
          {"comm": "c", "stack": "main;work", "count": 8}]


SELF = {"Cart.total": 40, "encode": 20, "[garbage collector]": 15, "gc_thread": 12, "work": 8,
        "malloc": 5}


@pytest.fixture
def d(daemon, tmp_path):
    blocked = {**PYTHON, "stack": f"{MAIN};{TOTAL}@12;{EVAL};libc.so.6!read;pipe_read_[k]"}
    return daemon("--no-collect", state_dir=plant(tmp_path / "state", [{
        "start": START, "cpu": rows(7),
        "waits": [{**blocked, "cause": "pipe", "state": "sleeping", "ns": 10**9}],
        "timings": [{"probe": "read", "ns": 10**9}],
        "calls": [{**blocked, "probe": "read", "duration_ns": 10**9}],
    }]))


def ask(d, *arguments):
    return json.loads(d.ctl(*arguments, *WINDOW, "--json").stdout)


def top(d, key, *flags):
    return {row[key]: row["samples"] for row in ask(d, "top", "--sort", key, *flags)["rows"]
            if row["samples"]}


@pytest.mark.parametrize("flags", [(), ("--children",)])
def test_time_in_a_runtime_belongs_to_the_code_that_called_it(d, flags):
    assert top(d, "symbol", *flags) == SELF


def test_native_shows_the_runtime_s_own_frames(d):
    assert top(d, "symbol", "--native") == {
        "eval": 30, "PyDict_Next": 20, "collect": 15, "gc_thread": 12, "[python3+0x1234]": 10,
        "work": 8, "malloc": 5}
    assert "eval;Cart.total;eval;malloc 5" in d.ctl("dump", "--native", *WINDOW).stdout


def test_every_stack_leaves_out_only_the_frames_inside_the_outermost_managed_one(d):
    assert "shop;main;Py_RunMain;<module>;Cart.total;malloc 5" in d.ctl("dump", *WINDOW).stdout
    frames = ["main", "Py_RunMain", "<module>", "Cart.total", "read", "pipe_read"]
    assert ask(d, "waits")["rows"][0]["stacks"][0]["frames"] == frames
    assert ask(d, "latency", "read", "--slowest")["slowest"][0]["frames"] == frames
    assert "eval" in ask(d, "latency", "read", "--slowest", "--native")["slowest"][0]["frames"]


def test_naming_the_runtime_s_file_or_function_shows_its_frames(d):
    assert sum(top(d, "symbol", "--dso", "python3").values()) == 75
    callers = ask(d, "callers", "eval")
    assert callers["rows"][0]["samples"] == 80
    assert "runtime's own" in callers["notices"][-1]
    assert "eval" not in [row["symbol"] for row in ask(d, "callees", "Py_RunMain")["rows"]]


def test_source_lines_of_managed_frames_need_no_debug_information(d):
    lines = ask(d, "top", "--sort", "srcline", "--comm", "shop")
    assert {row["srcline"]: row["samples"] for row in lines["rows"]} == {
        "cart.py:12": 30, "encode": 20, "[garbage collector]": 15, "cart.py:14": 10, "malloc": 5}
    assert (lines["rows"][0]["file"], lines["rows"][0]["function"]) == ("/app/cart.py", "Cart.total")
    assert not any("debug information" in notice for notice in lines["notices"])


def test_runtime_is_a_key_and_a_filter(d):
    assert top(d, "runtime") == {"python": 80, "java": 12, "": 8}
    assert top(d, "symbol", "--label", "runtime=java") == {"gc_thread": 12}


def test_no_advice_is_given_about_frames_that_are_left_out(d):
    assert ask(d, "symbols")["rows"] == []
    assert [row["dso"] for row in ask(d, "symbols", "--native")["rows"]] == ["python3"]


def test_a_function_is_one_row_across_processes_roll_ups_and_snapshots(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [
        {"start": START + 60 * i, "repeat": 6, "cpu": rows(100 + i)} for i in range(130)],
        roll_up=True))
    expected = {name: count * 6 * 130 for name, count in SELF.items()}
    assert top(d, "symbol") == top(d, "symbol", "--children") == expected
    d.ctl("snapshot", *WINDOW, "-o", tmp_path / "saved")
    assert top(d, "symbol", "--file", tmp_path / "saved") == expected


def test_pprof_and_speedscope_have_the_file_and_the_line(d, tmp_path):
    d.ctl("dump", *WINDOW, "-o", tmp_path / "cpu.pb.gz")
    profile = fields(gzip.decompress((tmp_path / "cpu.pb.gz").read_bytes()))
    functions = [(profile[6][it[2]].decode(), profile[6][it[4]].decode()) for it in map(scalars, profile[5])]
    in_pprof = {(*functions[line[1] - 1], line[2]) for line in (scalars(scalars(it)[4]) for it in profile[4])}
    frames = json.loads(d.ctl("dump", *WINDOW, "--format", "speedscope").stdout)["shared"]["frames"]
    for found in (in_pprof, {(it["name"], it.get("file", ""), it.get("line", 0)) for it in frames}):
        assert {it for it in found if it[0] in ("Cart.total", "[garbage collector]")} == {
            ("[garbage collector]", "", 0), *(("Cart.total", "/app/cart.py", line) for line in (12, 14, 15))}


def test_flame_graphs_tell_languages_from_native_code(d, tmp_path):
    for name in ("cpu.svg", "cpu.html"):
        d.ctl("dump", *WINDOW, "-o", tmp_path / name)
    classes = {names[-1]: box.get("class") for names, box in svg_boxes(tmp_path / "cpu.svg") if names}
    assert (classes["Cart.total"], classes["encode"], classes["gc_thread"]) == ("python", "user", "user")
    cpu = page_data(tmp_path / "cpu.html")["signals"][0]
    numbers = json.loads(f"[{cpu['functions']}]")
    kinds = {cpu["names"][name]: kind for name, kind in zip(numbers[::3], numbers[2::3])}
    assert f"python: {kinds['Cart.total']}," in (tmp_path / "cpu.html").read_text()


def test_annotate_gives_each_line_its_own_time_and_that_of_its_calls(d):
    reply = ask(d, "annotate", "Cart.total")
    assert [(row["line"], row["samples"], row["self_ns"] // 10**7) for row in reply["rows"]] == [
        (12, 30, 30), (14, 15, 10), (15, 35, 0)]
    assert [row["line"] for row in ask(d, "annotate", "<module>")["rows"]] == [30]
    assert "another machine" in d.ctl("annotate", "Cart.total", *WINDOW).stdout
    assert "no source lines" in d.ctl("annotate", "[garbage collector]", *WINDOW, check=False).stderr


def test_symbols_gives_the_share_of_functions_that_could_not_be_named(daemon, tmp_path):
    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [{"start": START, "cpu": [
        {"stack": f"{MAIN};python:![unnamed function];{TOTAL}@1"}, {"stack": MAIN, "count": 3}]}]))
    assert "25.0% has an [unnamed function]" in d.ctl("symbols", *WINDOW).stdout


def test_a_stack_that_is_shortened_keeps_its_innermost_managed_function(daemon, tmp_path):
    def frames(form):
        return ";".join(form.format(f"a_function_with_a_long_name_{i}") for i in range(20))

    d = daemon("--no-collect", state_dir=plant(tmp_path / "state", [{"start": START, "waits": [
        {"stack": f"{frames('python:/a.py!{}')};{MAIN};{TOTAL}@1;{frames('{}_[k]')}", "cause": "disk", "ns": 10**9}]}]))
    text = d.ctl("waits", *WINDOW).stdout
    assert "Cart.total" in text and "... > " in text and text.count("name_19") == 1
