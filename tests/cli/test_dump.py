"""profctl dump, on planted stores."""

import json
import os
import resource
from xml.etree import ElementTree

import pytest

from cli import views_data as data
from cli.export_readers import READERS, SVG, page_data, svg_boxes
from cli.views_data import EARLY_WINDOW, WHOLE_WINDOW
from harness import require, run

every_format = pytest.mark.parametrize("extension", READERS)
RECURSION = ("batch", "main", *["recurse"] * 50, "leaf")
SHARES = {
    "cpu": {("server", "main", "work", "hot"): 0.375, ("server", "main", "work", "cold"): 0.125,
            ("batch", "main", "read", "vfs_read", "copy_to_user"): 0.2, RECURSION: 0.15,
            ("[softirq]", "net_rx_action", "poll_nic"): 0.15},
    "waits": {("server", "main", "save", "fsync", "vfs_fsync", "nfs_file_fsync", "rpc_wait"): 0.75,
              ("batch", "main", "read", "pipe_read"): 0.25},
    "locks": {("server", "main", "grow", "do_mmap"): 0.75,
              ("batch", "main", "spawn", "copy_process"): 0.25},
}


@pytest.fixture(scope="module")
def story(module_daemon, tmp_path_factory):
    return data.serve_story(module_daemon, tmp_path_factory.mktemp("story"))


@pytest.fixture(scope="module")
def hostile(module_daemon, tmp_path_factory):
    return data.serve_hostile(module_daemon, tmp_path_factory.mktemp("hostile"))


def dump(daemon, path, *args):
    daemon.ctl("dump", *EARLY_WINDOW, "-o", path, *args)
    return path


def pprof(*args):
    return run([require("go"), "tool", "pprof", "-symbolize=none", *args]).stdout


@every_format
@pytest.mark.parametrize("signal", SHARES)
def test_every_format_has_the_planted_split(story, tmp_path, extension, signal):
    stacks = READERS[extension](dump(story, tmp_path / f"x.{extension}", "--signal", signal))
    assert {stack: weight / stacks.total() for stack, weight in stacks.items()} == SHARES[signal]


@pytest.mark.sanitize
@every_format
def test_names_stay_text(hostile, tmp_path, extension):
    path = dump(hostile, tmp_path / f"x.{extension}")
    assert set(READERS[extension](path)) == {
        (data.cleaned(comm), "main", data.cleaned(symbol))
        for comm, symbol in zip(data.HOSTILE_COMMS, data.HOSTILE_SYMBOLS)}
    assert extension == "pb.gz" or b"\x1b" not in path.read_bytes()


@pytest.mark.sanitize
@every_format
def test_an_empty_window_is_a_valid_file_and_a_line(story, tmp_path, extension):
    path = tmp_path / f"x.{extension}"
    result = story.ctl("dump", "-S", "@1000", "-U", "@2000", "-o", path)
    assert not READERS[extension](path)
    assert "before the oldest record" in result.stderr and not result.stdout


def test_folded_lines(story):
    assert story.ctl("dump", *EARLY_WINDOW).stdout.splitlines() == [
        "[softirq];net_rx_action_[k];poll_nic_[k] 600",
        "batch;main;read;vfs_read_[k];copy_to_user_[k] 800",
        ";".join(RECURSION) + " 600",
        "server;main;work;cold 500",
        "server;main;work;hot 1500"]
    assert story.ctl("dump", *EARLY_WINDOW, "--signal", "locks", "-p", "7").stdout == (
        "server;main;grow;do_mmap_[k] 60000\n")


def test_folded_frames_without_names_and_with_syntax(daemon, tmp_path):
    d = data.serve(daemon, tmp_path, [{"start": data.START, "cpu": [
        data.cpu({"comm": "a;b"}, "[truncated];libx.so!0x1234", 1),
        data.cpu({"comm": "#x"}, "", 2),
        data.cpu({"comm": "c_[k]"}, "one.so!f", 3),
        data.cpu({"comm": "c_[k]"}, "two.so!f", 4)]}])
    assert d.ctl("dump", *EARLY_WINDOW).stdout.splitlines() == [
        "\\x23x;[unknown] 2", "a\\x3bb;[truncated];[libx.so+0x1234] 1", "c_[k\\x5d;f 7"]


def test_folded_totals_survive_rescaling(daemon, tmp_path):
    """At ten times the configured rate a sample weighs 0.1, and rounding each would lose all."""
    rows = [{"comm": "a", "stack": f"{branch};f{i}", "ns": data.PERIOD_NS // 10}
            for branch, count in (("big", 750), ("small", 250)) for i in range(count)]
    d = data.serve(daemon, tmp_path / "state", [{"start": data.START, "cpu": rows}])
    result = d.ctl("dump", *EARLY_WINDOW, "-o", tmp_path / "x")
    stacks = READERS["folded"](tmp_path / "x")
    assert stacks.total() == 100
    assert sum(weight for stack, weight in stacks.items() if stack[1] == "big") == 75
    assert "900 of them" in result.stderr


def test_folded_lines_of_one_name_in_two_files_are_neighbours(daemon, tmp_path):
    """Rounding the running total is right for a frame only if all its lines come together."""
    rows = [{"comm": "a", "stack": f"{dso}!f;{branch};g{dso}", "ns": data.PERIOD_NS * share // 10}
            for dso in ("one.so", "two.so", "three.so") for branch, share in (("x", 3), ("y", 7))]
    d = data.serve(daemon, tmp_path / "state", [{"start": data.START, "cpu": rows}])
    assert [line.split(";")[2] for line in d.ctl("dump", *EARLY_WINDOW).stdout.splitlines()] == ["x", "y", "y"]


def test_json_has_the_header_and_the_labels(story):
    answer = story.json("dump", *EARLY_WINDOW, "--kernel")
    assert answer == json.loads(story.ctl("dump", "--format", "json", "-k", *EARLY_WINDOW).stdout)
    assert answer["since"].startswith("2023-11-14T22:14:00") and answer["lost"] == 0
    assert (answer["signal"], answer["samples"], answer["total_ns"]) == ("cpu", 1400, 14 * 10**9)
    assert answer["stacks"][0] == {
        **data.BATCH, "context": "kernel", "samples": 800, "total_ns": 8 * 10**9,
        "frames": ["main", "read", "vfs_read", "copy_to_user"],
        "dsos": ["app", "libc.so.6", "[kernel]", "[kernel]"], "kernel_frames": 2}


def test_losses_go_to_standard_error_and_into_the_files(daemon, tmp_path):
    loss = {"kind": "loss", "topic": "cpu", "name": "map_full", "value": 42}
    d = data.serve(daemon, tmp_path / "state", [
        {"start": data.START, "cpu": [data.cpu({"comm": "a"}, "f", 1)], "counters": [loss]}])
    result = d.ctl("dump", *EARLY_WINDOW)
    assert result.stdout == "a;f 1\n"
    assert "42" in result.stderr and "map_full" in result.stderr
    for extension in ("json", "svg", "html"):
        assert "map_full" in dump(d, tmp_path / f"x.{extension}").read_text()
    assert "map_full" in pprof("-comments", dump(d, tmp_path / "x.pprof"))


@pytest.mark.parametrize("words, said", [([], "is hidden"), (["--label", "cause=timer"], "are of idle threads")])
def test_only_the_shell_is_told_of_options(story, tmp_path, words, said):
    for path in tmp_path / "x.html", tmp_path / "x.svg":
        assert f"{said}; --all shows" in story.ctl("dump", *EARLY_WINDOW, "--signal", "waits", *words, "-o", path).stderr
        # The page's script has the names of options, for the command line that it shows.
        text = path.read_text() if path.suffix == ".svg" else str(page_data(path))
        assert f"{said}." in text and "--all" not in text


def test_the_report_tells_of_calls_that_a_probe_missed(daemon, tmp_path):
    d = data.serve(daemon, tmp_path / "state", [{"start": data.START, "counters": [
        {"kind": "probe", "topic": "call", "name": name, "value": value} for name, value in (("unmatched", 2), ("lost", 5))]}])
    assert "call had 2 unmatched and 5 unrecorded calls" in " ".join(page_data(dump(d, tmp_path / "x.html"))["latency"]["notes"])


def test_go_tool_pprof_finds_the_split_and_the_labels(story, tmp_path):
    path = dump(story, tmp_path / "x.pb.gz")
    top = pprof("-top", path)
    shares = {words[-1]: (words[1], words[4]) for line in top.splitlines()
              if len(words := line.split()) == 6 and words[1].endswith("%")}
    assert "Type: cpu" in top and "Duration: 200s, Total samples = 40s" in top
    assert shares["hot"] == ("37.50%", "37.50%") and shares["cold"] == ("12.50%", "12.50%")
    assert shares["recurse"] == ("0%", "15.00%")
    assert "accounting for 20s" in pprof("-top", "-tagfocus=unit=server.service", path)
    assert "Type: delay" in pprof("-top", dump(story, path, "--signal", "locks"))


def test_pyroscope_cannot_take_waits_for_cpu_time(story, tmp_path):
    """It does if any sample type is "samples" or holds "cpu"."""
    raw = pprof("-raw", dump(story, tmp_path / "x.pprof", "--signal", "waits"))
    assert "Samples:\nobservations/count wait/nanoseconds" in raw


def test_go_tool_pprof_reads_hostile_names(hostile, tmp_path):
    raw = pprof("-raw", dump(hostile, tmp_path / "x.pprof"))
    assert all(data.cleaned(comm) in raw for comm in data.HOSTILE_COMMS)


def test_svg_tells_kinds_apart_and_keeps_recursion_within_the_whole(story, tmp_path):
    boxes = {names[-1]: group for names, group in svg_boxes(dump(story, tmp_path / "x.svg"))[1:]}
    names = ("hot", "copy_to_user", "poll_nic")
    assert [boxes[name].get("class") for name in names] == ["user", "kernel", "softirq"]
    assert len({boxes[name].find(f"{SVG}rect").get("fill") for name in names}) == 3
    width = {name: float(group.find(f"{SVG}rect").get("width")) for name, group in boxes.items()}
    assert width["hot"] / width["cold"] == pytest.approx(3, rel=0.01)
    assert boxes["recurse"].findtext(f"{SVG}title") == "recurse\napp: 6.00 s, 15.00%"


def test_svg_has_no_element_but_its_own(hostile, tmp_path):
    tags = [it.tag.removeprefix(SVG) for it in ElementTree.parse(dump(hostile, tmp_path / "x.svg")).iter()]
    assert set(tags) == {"svg", "style", "rect", "text", "g", "title", "script"}
    assert tags.count("script") == 1


def test_the_differential_graph_shows_what_came_went_and_stayed(story, tmp_path):
    story.ctl("diff", "-S", f"@{data.LATE}", "-U", f"@{data.END}", "--base-since", f"@{data.START}",
              "--base-until", f"@{data.GAP}", "-o", tmp_path / "x.svg")
    boxes = {names[-1]: group for names, group in svg_boxes(tmp_path / "x.svg")[1:]}
    redness = {name: int((fill := group.find(f"{SVG}rect").get("fill"))[1:3], 16) - int(fill[5:], 16)
               for name, group in boxes.items()}
    assert redness["compress"] > redness["work"] > redness["leaf"] == 0 > redness["hot"]
    assert boxes["work"].findtext(f"{SVG}title").endswith("was 10.0 s, +200.0%")


def test_the_option_beats_the_extension(story, tmp_path):
    assert READERS["folded"](dump(story, tmp_path / "x.svg", "--format", "folded"))
    assert READERS["svg"](dump(story, tmp_path / "X.SVG"))
    assert story.ctl("dump", *WHOLE_WINDOW, "-o", "-").stdout.startswith("[softirq];")


@pytest.mark.parametrize("args, message", [
    (["--format", "png"], "folded"), (["--json", "--format", "svg"], "contradicts"),
    (["-o", ""], "needs a value")])
def test_wrong_usage(story, args, message):
    result = story.ctl("dump", *args, check=False)
    assert result.returncode == 2 and message in result.stderr


def test_pprof_is_not_written_to_a_terminal(story):
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        result = story.ctl("dump", "--format", "pprof", stdout=terminal, check=False)
    assert result.returncode == 2 and "-o FILE" in result.stderr


@every_format
@pytest.mark.parametrize("before", [None, "precious"])
def test_a_failed_write_leaves_nothing_and_spoils_nothing(story, tmp_path, extension, before):
    path = tmp_path / f"x.{extension}"
    if before:
        path.write_text(before)
    result = story.ctl("dump", *EARLY_WINDOW, "-o", path, check=False,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert (result.returncode, result.stderr) == (1, f"profctl: cannot write {path}: File too large\n")
    assert [it.read_text() for it in tmp_path.iterdir()] == [before] * bool(before)


def test_dev_stdout_adds_to_a_file_that_the_shell_opened(story, tmp_path):
    (path := tmp_path / "all").write_text("earlier 1\n")
    with open(path, "a") as log:
        story.ctl("dump", *EARLY_WINDOW, "-o", "/dev/stdout", stdout=log)
    assert path.read_text() == "earlier 1\n" + story.ctl("dump", *EARLY_WINDOW).stdout


def test_a_replaced_file_keeps_its_mode(story, tmp_path):
    (path := tmp_path / "x").write_text("old")
    path.chmod(0o664)
    story.ctl("dump", *EARLY_WINDOW, "-o", path, umask=0o077)
    assert path.stat().st_mode & 0o777 == 0o664 and "hot" in path.read_text()


def test_other_failures_of_the_output(story, profctl, tmp_path):
    for path, cause in ((tmp_path / "no/x", "No such file"), (tmp_path, "Is a directory"),
                        ("/dev/full", "No space left")):
        result = story.ctl("dump", *EARLY_WINDOW, "-o", path, check=False)
        assert result.returncode == 1 and cause in result.stderr
    (tmp_path / "x.html").write_text("precious")
    result = profctl("--socket", tmp_path / "none", "dump", "-o", tmp_path / "x.html", check=False)
    assert result.returncode == 1
    assert [it.read_text() for it in tmp_path.iterdir()] == ["precious"]
