"""What annotate, status, doctor and symbols say about a running Python."""
import time

import pytest
from harness import run, wait_until
from live.languages import CONFIG, holding, running, stacks

PROGRAM = """\
def hot():
    while True:
        sum(range(1000))  # {mark}
hot()
"""


@pytest.fixture(scope="module")
def d(module_daemon):
    return module_daemon(config=CONFIG)


def write(path, mark):
    path.write_text(PROGRAM.format(mark=mark))
    time.sleep(0.05)  # A process's start is known to a clock tick.
    return path


def annotate(d, process):
    wait_until(lambda: holding(stacks(d, process.pid), "hot"), timeout=30)
    return " ".join(d.ctl("annotate", "hot", "--pid", process.pid).stdout.split())


def test_annotate_shows_the_text_only_until_the_file_changes(d):
    with running(d, ["/usr/bin/python3", write(d.dir / "edited.py", "first")]) as process:
        assert "3 sum(range(1000)) # first" in annotate(d, process)
        write(d.dir / "edited.py", "second")
        text = annotate(d, process)
        assert "may have changed" in text and "range" not in text


def test_annotate_reads_the_file_in_the_process_s_own_mount_namespace(d):
    outside, inside = write(d.dir / "outside.py", "host"), write(d.dir / "inside.py", "container")
    script = f"mount --bind {inside} {outside} && exec /usr/bin/python3 {outside}"
    with running(d, ["unshare", "--mount", "sh", "-c", script]) as process:
        assert "# container" in annotate(d, process)


def test_root_is_not_shown_a_file_that_the_program_s_user_may_not_read(d):
    secret = write(d.dir / "secret.py", "secret")
    secret.chmod(0o600)
    time.sleep(0.05)
    claim = f"exec(compile({PROGRAM!r}, {str(secret)!r}, 'exec'))"
    with running(d, ["setpriv", "--reuid=65534", "/usr/bin/python3", "-c", claim]) as process:
        text = annotate(d, process)
        assert "may not read it" in text and "range" not in text


@pytest.mark.parametrize("command", ["status", "doctor", "symbols"])
def test_the_runtimes_that_were_met_are_listed(d, command):
    with running(d, ["/usr/bin/python3", write(d.dir / "listed.py", "")]) as process:
        annotate(d, process)
        version = run(["/usr/bin/python3", "--version"]).stdout.split()[1]
        assert f"CPython {version}" in d.ctl(command, check=False).stdout


def test_a_stripped_function_has_one_name_in_stored_intervals_and_in_the_open_one(daemon):
    d = daemon("--interval", "2s", config=CONFIG)
    with running(d, ["/usr/bin/python3", write(d.dir / "long.py", "")]) as process:
        annotate(d, process)
        time.sleep(3)
        assert len({stack[:stack.index("hot")] for stack in holding(stacks(d, process.pid), "_start", "hot")}) == 1
