"""The terminal browser, in tmux, on planted stores."""

import contextlib
import os
import re
import signal

import pytest

from cli import views_data as data
from cli import windows
from cli.tmux import Terminal
from cli.views_data import EARLY_WINDOW
from harness import wait_until

COLOUR = re.compile(r"\x1b\[(\d+;)*3[1-6]m")


@pytest.fixture(scope="module")
def story(module_daemon, tmp_path_factory):
    return data.serve_story(module_daemon, tmp_path_factory.mktemp("story"))


@pytest.fixture(scope="module")
def many(module_daemon, tmp_path_factory):
    """1,200 functions, more than the browser asks for at first, and a loss."""
    rows = [data.cpu({"comm": "a"}, f"main;f{i:04}", 2000 - i) for i in range(1200)]
    rows.append(data.cpu({"comm": "a"}, "main;" + "long_" * 16 + "tail", 3000))
    loss = {"kind": "loss", "topic": "cpu", "name": "map_full", "value": 42}
    return data.serve(module_daemon, tmp_path_factory.mktemp("many"),
                      [{"start": data.START, "cpu": rows, "counters": [loss]}])


@pytest.fixture
def browse(public_tmp):
    with contextlib.ExitStack() as terminals:
        yield lambda *args, **options: terminals.enter_context(
            contextlib.closing(Terminal(public_tmp, *args, **options)))


def assert_restored(terminal, status):
    terminal.shows("earlier output", f"exit {status}, modes restored")
    flags = ("alternate_on", "cursor_flag", "keypad_cursor_flag")
    assert [terminal.variable(flag) for flag in flags] == ["0", "1", "0"]


@pytest.mark.sanitize
def test_the_daily_loop(browse, story):
    terminal = browse(story, *EARLY_WINDOW)
    terminal.shows("1 CPU", "37.50%  15.0 s    1,500  app       [.] hot", "? help", "cores")
    terminal.selects("hot")
    terminal.press("k").shows("Filter: --kernel", "57.14%", "copy_to_user", without=["hot"])
    terminal.press("Enter").shows("Callers of copy_to_user", "[k] vfs_read", "then what it calls")
    terminal.press("Down").selects("vfs_read")
    terminal.press("Enter").shows("Callers of vfs_read")
    terminal.press("c", "Down").selects("copy_to_user")
    terminal.press("BSpace", "Escape").shows("Top by CPU time", "Filter: --kernel")
    terminal.press("u").shows("Filter: --user", "hot", without=["copy_to_user"])
    terminal.press("u").shows("hot", "copy_to_user", without=["Filter"])
    terminal.press("x").shows("That key does nothing")
    terminal.press("q")
    assert_restored(terminal, 0)


def test_children_and_callers_count_recursion_once(browse, story):
    terminal = browse(story, *EARLY_WINDOW)
    screen = terminal.press("C").shows("Children")
    assert re.search(r"15.00% +6.00 s +0.00% .* recurse", screen)
    terminal.type("/recurse").press("Enter").selects("recurse")
    screen = terminal.press("Enter").shows("Callers of recurse", "15.00% of the total")
    assert max(map(float, re.findall(r"([\d.]+)%", screen))) == 100


def test_grouping_and_zooming_into_a_row(browse, story):
    terminal = browse(story, *EARLY_WINDOW)
    terminal.press("s").selects("server")
    terminal.press("Down").selects("batch")
    terminal.press("Enter").shows("Filter: --comm batch", "leaf", without=["hot"])
    terminal.press("Escape").selects("batch")
    terminal.press("s", "s", "s").selects("server")
    terminal.press("Enter").shows("Filter: ", "--pid 7", "75.00%")


@pytest.mark.sanitize
def test_the_other_tabs(browse, story):
    terminal = browse(story, *EARLY_WINDOW)
    terminal.press("Tab").shows("Waits on box", "NFS", "threads", without=["timer"])
    terminal.shows("is hidden; i shows", without=["--all"])
    terminal.press("i").shows("timer")
    terminal.press("i").selects("NFS")
    terminal.press("Enter").shows("Waiting time, by stack", "rpc_wait", without=["pipe_read"])
    terminal.press("Enter").shows("Callers of rpc_wait", "nfs_file_fsync")
    terminal.press("3").selects("mmap_lock")
    terminal.press("Down", "Enter").shows("Lock waits, by stack", "copy_process", without=["do_mmap"])
    terminal.press("Escape").selects("tasklist_lock")
    terminal.press("u").shows("futexes", without=["tasklist_lock"])
    terminal.press("4").selects("nfs_fsync")
    terminal.press("Enter").shows("Time inside nfs_fsync", "blocked", "p99")
    terminal.press("h").shows("Latency of nfs_fsync", "10 ms")
    terminal.press("5").selects("server.service")
    terminal.press("Enter").shows("--cgroup /system.slice/server.service", "75.00%")
    terminal.press("BTab").shows("Latency of nfs_fsync")
    terminal.press("]", "w").shows("400 ms", "server")
    terminal.press("T").shows("Timeline of nfs_fsync")
    terminal.press("1", "d").shows("compress", without=["Top by", "Timeline of"])
    terminal.press("q")
    assert_restored(terminal, 0)


def test_moving_and_resizing_the_window(browse, story):
    def mark(screen):
        return screen.splitlines()[3].index("┗")

    terminal = browse(story, "-S", f"@{data.END - 60}")
    last = terminal.shows("1m to 2023-11-14 22:19:40", "22:18:40 to 2023-11-14 22:19:40", "compress", "█")
    assert "·" in last.splitlines()[2], "the gap is drawn as one"
    assert mark(terminal.press("Left").shows("22:18:10 to 2023-11-14 22:19:10")) < mark(last)
    terminal.press("[", "[").shows("22:16:10 to 2023-11-14 22:17:10", "hot", without=["compress"])
    terminal.press("+").shows("2m to", "22:15:40 to 2023-11-14 22:17:20")
    terminal.press("-", "-", "Right").shows("30s to 2023-11-14 22:17:10")
    terminal.press("]").shows("30s to 2023-11-14 22:17:40")
    terminal.type("t2023-11-14 22:17:40").press("Enter").shows("recorded", without=["Symbol"])
    terminal.type("tteatime").press("Enter").shows("Cannot read the time 'teatime'")
    terminal.press("l").shows("22:19:10 to 2023-11-14 22:19:40", "compress")
    terminal.press("Right", "r").shows("30s to 2023-11-14 22:19:40")


def test_scrolling_keeps_the_heading_and_the_loss_in_sight(browse, many):
    terminal = browse(many)
    terminal.shows("f0000", "42 samples were lost", without=["tail"])
    terminal.press(">", ">").shows("long_tail")
    terminal.press("<", "<", "j", "j", "Up").selects("f0000")
    terminal.press("PageDown", "Space").shows("Symbol", "f0040", "42 samples", without=["f0000"])
    terminal.press("PageUp", "b").selects("f0000")
    terminal.press("End").selects("f0998")
    terminal.shows("1,000 of 1,201 rows are shown.")
    terminal.press("Home").shows("Top by")
    terminal.press("G", "g").selects("long_")


def test_search_narrows_a_table_and_reaches_past_its_limit(browse, many):
    terminal = browse(many)
    terminal.type("/F119").shows("Search: F119", "f1190", "f1199", without=["f0000"])
    terminal.press("BSpace", "BSpace").type("23").press("Enter").shows("/F123", without=["f1190"])
    terminal.type("/f000").press("Enter", "n", "n", "N").selects("f0001")
    terminal.press("Escape").shows("long_", without=["/f000"])
    terminal.selects("f0001")


def test_search_jumps_in_a_tree(browse, story):
    terminal = browse(story, *EARLY_WINDOW)
    terminal.selects("hot")
    terminal.press("Enter").shows("Callers of hot")
    terminal.type("/main").press("Enter").selects("main")
    terminal.shows("work")
    terminal.type("/nowhere").press("Enter", "n").shows("Nothing matches")


def test_an_arrow_typed_ahead_of_keypad_mode_is_an_arrow(browse, story):
    terminal = browse(story, *EARLY_WINDOW)
    terminal.selects("hot")
    terminal.type("\x1b[B").selects("copy_to_user")
    terminal.shows("22:14:00 to 2023-11-14 22:17:20")


def test_help_fits_on_one_screen(browse, story):
    terminal = browse(story)
    screen = terminal.press("?").shows("select a row", "this help; quit")
    assert max(map(len, screen.splitlines()[1:-1])) < 80
    terminal.press("?").shows("Top by")


def test_resizing(browse, many):
    terminal = browse(many)
    terminal.press("Down").shows("long_", without=["tail"])
    terminal.resize(160, 50)
    assert "q quit" in terminal.shows("long_tail", "f0030").splitlines()[49]
    for size in ((30, 8), (5, 2), (1, 1)):
        terminal.resize(*size)
        terminal.press("Down", "PageDown", "Enter", "?", "?", "Left", "Right")
    terminal.resize(80, 24)
    terminal.press("3").shows("Locks", "q quit", "Contended")


@pytest.mark.parametrize("env, coloured", [
    ({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "vt100", "LC_ALL": "C"}, False)])
def test_colour_is_optional(browse, story, env, coloured):
    terminal = browse(story, *EARLY_WINDOW, env=env)
    screen = terminal.shows("hot", "cores")
    terminal.selects("hot")
    assert bool(COLOUR.search(terminal.screen(escapes=True))) == coloured
    assert screen.isascii() == ("LC_ALL" in env)


def test_it_outlives_a_restart_of_the_daemon(browse, daemon, tmp_path):
    d = data.serve_story(daemon, tmp_path)
    terminal = browse(d, *EARLY_WINDOW)
    terminal.shows("hot")
    d.stop()
    terminal.press("k").shows("Reconnecting: profd is not running", "hot")
    d.start()
    terminal.shows("Filter: --kernel", without=["Reconnecting", "hot"])


def test_keys_work_while_a_query_hangs(browse, daemon, tmp_path):
    d = data.serve_story(daemon, tmp_path)
    terminal = browse(d, *EARLY_WINDOW)
    terminal.shows("hot")
    d.suspend()
    terminal.press("k").shows("Loading")
    terminal.press("Down").selects("copy_to_user")
    terminal.press("?").shows("this help")
    terminal.press("?", "q")
    assert_restored(terminal, 0)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "ABRT"])
def test_the_terminal_is_restored_after_a_signal(browse, story, name):
    terminal = browse(story)
    terminal.shows("compress")
    assert terminal.variable("alternate_on") == "1"
    os.kill(terminal.pid, signal.Signals[f"SIG{name}"])
    assert_restored(terminal, 128 + signal.Signals[f"SIG{name}"])


def test_it_ends_with_its_terminal(browse, story):
    terminal = browse(story)
    terminal.shows("compress")
    pid = terminal.pid
    terminal.close()
    wait_until(lambda: not os.path.exists(f"/proc/{pid}/exe"), what="profctl to end")


def test_suspending_gives_the_terminal_back(browse, story):
    terminal = browse(story, job_control=True)
    terminal.shows("compress")
    terminal.press("C-z")
    assert_restored(terminal, 128 + signal.SIGTSTP)
    terminal.press("Enter").shows("compress")
    terminal.press("k").shows("Filter: --kernel")


@pytest.mark.parametrize("env", [{}, {"LC_ALL": "C"}])
def test_names_stay_text(browse, daemon, tmp_path, env):
    terminal = browse(data.serve_hostile(daemon, tmp_path), size=(200, 60), env=env)
    title = terminal.variable("pane_title")
    symbols = [data.cleaned(name) for name in data.HOSTILE_SYMBOLS]
    terminal.shows(*symbols)
    for name in ("operator[]", "-dash", "%s%n", symbols[4]):
        terminal.type(f"/{name}").press("Enter").selects(name)
        terminal.press("Enter").shows(f"Callers of {name}", "main")
        terminal.press("BSpace", "BSpace")
    terminal.press("s").shows("line\\x0abreak", "\\x1b[31mred", "????" if env else "漢字")
    terminal.press("2").shows("Waits on", *symbols)
    terminal.press("3").shows("Contended", *symbols)
    terminal.press("5").shows("Usage by", "/\\x1b[31mred")
    assert terminal.variable("pane_title") == title


def test_top_live_passes_on_its_options(browse, story):
    terminal = browse(story, "top", "--live", "--sort", "comm", "--signal", "locks", *EARLY_WINDOW)
    terminal.shows("Top by lock", "75.00%", "server")
    terminal.press("Escape").shows("Contended")


def test_a_run_opens_on_its_own_window(browse, daemon, tmp_path):
    run = windows.T0 * 10 % 99999999 + 1
    d = windows.serve(daemon, tmp_path, [
        windows.interval(0, cpu=[{"run": run, "stack": "built", "count": 500}]), windows.interval(10, repeat=30)])
    browse(d, "--run", run).shows("built", "0.50 cores used", " 10s to ")


def test_a_snapshot_opens_whole(browse, story, public_tmp):
    story.ctl("snapshot", *data.WHOLE_WINDOW, "-o", public_tmp / "saved")
    terminal = browse(None, "--file", public_tmp / "saved")
    terminal.shows("22:14:00 to 2023-11-14 22:19:40", "hot", "compress")
    terminal.press("q")
    assert_restored(terminal, 0)


@pytest.mark.parametrize("served, env, message", [
    (False, {}, "profd is not running"), (True, {"TERM": "dumb"}, "cannot draw"),
    (True, {"TERM": "no-such-type"}, "cannot draw")])
def test_it_refuses_in_one_line(browse, story, served, env, message):
    terminal = browse(story if served else None, env=env)
    terminal.shows(message)
    assert_restored(terminal, 1)


def test_it_needs_a_terminal(story):
    result = story.ctl("browse", check=False)
    assert result.returncode == 2 and "needs a terminal" in result.stderr


def test_a_signal_with_no_tab_of_its_own_takes_the_first(browse, daemon, tmp_path):
    d = data.serve(daemon, tmp_path / "state", [{"start": data.START, "event": [
        {"comm": "a", "event": "major-faults", "stack": "main;touch", "count": 5, "value": 12_000}]}])
    terminal = browse(d, *data.WHOLE_WINDOW, "--signal", "event")
    terminal.shows("1 Events", "events/s", "12,000", "touch")
    terminal.press("Enter").shows("Callers of touch", "main")
