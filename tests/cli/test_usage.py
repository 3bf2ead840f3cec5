"""The frame of profctl: command lines, help, exit codes, terminals, and daemons that fail it."""

import contextlib
import json
import os
import pty
import re
import shlex
import signal
import socket
import termios
import threading

import pytest

from cli.windows import interval, refusal, serve
from harness.base import require_root

LONG_NAME = "a_function_" + "with_a_long_name_" * 8


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    return serve(module_daemon, tmp_path_factory.mktemp("usage"), [interval(0, cpu=[
        {"comm": "top", "stack": f"main;{LONG_NAME}", "count": 3}, {"comm": "b", "stack": "main;f_[k]"}])])


@pytest.fixture
def nowhere(tmp_path):
    return {"PROFD_SOCKET": tmp_path / "none.sock"}


@pytest.mark.parametrize("words, line", [
    ("", "try 'profctl top'"),
    ("tpo", "unknown command 'tpo'; did you mean 'top'?"),
    ("frobnicate", "see 'profctl --help'"),
    ("top --sinse 1h", "unknown option --sinse; did you mean --since?"),
    ("top -since 1h", "did you mean --since?"),
    ("top -z", "unknown option -z; see 'profctl top --help'"),
    ("top --shift 1d", "--shift does not apply to top"),
    ("top --since", "--since needs a value"),
    ("top --comm --json", "--comm needs a value"),
    ("top --comm=", "--comm needs a value"),
    ("top --kernel=yes", "takes no value"),
    ("top --since 10", "cannot read the time '10'"),
    ("top --until 2026-02-30", "cannot read the time"),
    ("top --since 1900-01-01", "1970"),
    ("top --sort dso,symbl", "did you mean 'symbol'?"),
    ("run --sort symbl -- true", "did you mean 'symbol'?"),
    ("top --sort dso,", "choose from"),
    ("top --signal heat", "choose from: cpu waits locks"),
    ("top --context irq", "--context"),
    ("top --pid 1,x", "--pid takes numbers"),
    ("top --pid 1-9", "--pid takes numbers"),
    ("top --cpu 7-3", "--cpu takes numbers"),
    ("top --cpu 0-999999", "at most"),
    ("top --uid no-such-user", "there is no user"),
    ("top --run make", "--run takes the number"),
    ("top --label cause", "KEY=GLOB"),
    ("top -n -1", "--limit takes a number"),
    ("top -k --user", "exclude each other"),
    ("top extra", "unexpected 'extra'"),
    ("top --live --json", "--live"),
    ("callers", "usage: profctl callers SYMBOL"),
    ("callers f --threshold 101", "percentage"),
    ("top \x1b[2J", "\\x1b[2J"),
])
def test_wrong_usage_gets_one_line_before_any_daemon_is_asked(profctl, nowhere, words, line):
    assert line in refusal(profctl(*words.split(), env=nowhere, check=False), 2)


def test_the_daemon_refuses_an_unknown_label(d):
    assert "did you mean 'cause'?" in refusal(d.ctl("top", "--label", "casue=x", check=False), 2)


@pytest.mark.parametrize("words", [
    "callers main --comm top -n1 --json", "--json --comm top -n 1 callers main",
    "callers --comm=top --limit=1 --json -- main", "-n1 --comm top callers --json main"])
def test_options_stand_anywhere(d, words):
    rows = json.loads(d.ctl(*words.split()).stdout)["rows"]
    assert [(row["symbol"], row["samples"]) for row in rows] == [("main", 3)]


@pytest.mark.parametrize("words", [
    "locks --class mmap_lock", "locks --type 'rwsem*'", "waits --cause disk", "top --label 'class=mmap_lock'",
    "locks --label 'cause=disk'"])
def test_the_header_repeats_a_filter_as_it_was_typed(d, words):
    assert f"\nFilter: {words.split(' ', 1)[1]}\n" in d.ctl(*shlex.split(words)).stdout


def test_the_socket_flag_beats_the_environment(d, profctl, nowhere):
    assert "4 samples" in profctl("--socket", d.socket, "top", env=nowhere).stdout
    assert "1 sample " in profctl("-kn", "1", "top", "--socket", d.socket, env=nowhere).stdout


def commands(profctl):
    listing = profctl("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines() if not line.startswith("   ")]


def test_every_command_has_help_that_fits(profctl):
    assert {"top", "diff", "dump", "status"} <= set(commands(profctl))
    for command in commands(profctl):
        text = profctl(command, "--help").stdout
        assert text.startswith(f"Usage: profctl {command} ") and text == profctl("help", command).stdout
        assert max(map(len, text.split("Examples:")[0].splitlines()[3:])) <= 80, command
    assert re.fullmatch(r"profctl \d\S*\n", profctl("--version").stdout)


def test_the_examples_of_the_views_are_valid_command_lines(profctl, nowhere, tmp_path):
    examples = [line for command in ("top", "callers", "callees", "timeline", "diff")
                for line in re.findall(r"^  profctl (.*)", profctl(command, "-h").stdout, re.M)]
    assert len(examples) >= 10
    for line in examples:
        result = profctl(*shlex.split(line), env=nowhere, cwd=tmp_path, check=False)
        assert "profd is not running" in refusal(result, 1), line


def test_no_permission_on_the_socket_names_the_group(d):
    require_root()
    assert "group profd" in refusal(d.ctl("top", user="nobody", check=False), 1)


@pytest.mark.parametrize("answer, line", [
    (b"", "closed the connection"), (b"HTTP/1.1 400\0", "does not answer as profd"),
    (b'{"error":"org.varlink.service.MethodNotFound"}\0', "restart it after an upgrade")])
def test_a_daemon_that_does_not_answer_properly(profctl, public_tmp, answer, line):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(public_tmp / "s"))
        listener.listen()

        def serve_once():
            with listener.accept()[0] as connection:
                connection.recv(4096)
                connection.sendall(answer)

        threading.Thread(target=serve_once, daemon=True).start()
        assert line in refusal(profctl("top", "--socket", public_tmp / "s", check=False), 1)


def test_a_closed_pipe_is_silent_and_a_full_disk_is_not(d):
    reader, writer = os.pipe()
    os.close(reader)
    for restore, status in (True, -signal.SIGPIPE), (False, 1):
        result = d.ctl("top", stdout=writer, restore_signals=restore, check=False)
        assert (result.returncode, result.stderr) == (status, "")
    os.close(writer)
    with open("/dev/full", "w") as full:
        for words in ["top"], ["top", "--json"], ["--help"]:
            result = d.ctl(*words, stdout=full, check=False)
            assert result.returncode == 1 and "No space left" in result.stderr


def on_terminal(d, *words, **env):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    d.ctl(*words, stdout=theirs, env={"TERM": "xterm", "NO_COLOR": None, **env})
    os.close(theirs)
    text = b""
    with contextlib.suppress(OSError):
        while data := os.read(ours, 4096):
            text += data
    os.close(ours)
    return text.decode()


def test_colour_and_cutting_are_only_for_terminals(d):
    coloured, plain = on_terminal(d, "top"), on_terminal(d, "top", NO_COLOR="1")
    assert "\x1b[" in coloured and re.sub(r"\x1b\[\d+m", "", coloured) == plain
    assert "\x1b" not in on_terminal(d, "top", TERM="dumb")
    assert max(map(len, plain.splitlines())) == 80 and LONG_NAME not in plain
    assert LONG_NAME in d.ctl("top").stdout
    assert "└" in on_terminal(d, "callees", "main", LC_ALL="C.UTF-8")
    assert on_terminal(d, "callees", "main", LC_ALL="C").isascii()
