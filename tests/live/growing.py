"""Programs that grow on command, and the reading of `profctl memory`."""
import subprocess
from contextlib import contextmanager

from harness import wait_until
from live.languages import running

MB = 1 << 20


def ask(process, *commands):
    """Gives each command, and returns the last answer."""
    for command in commands:
        print(command, file=process.stdin, flush=True)
        answer = process.stdout.readline().strip()
        assert answer, f"the program ended during '{command}'"
    return answer


def row_of(d, pid, *flags):
    rows = d.json("memory", "--pid", pid, *flags)["rows"]
    return rows[0] if rows else {"grown_bytes": 0, "stacks": []}


def kept(row, *functions):
    """The megabytes in the stacks that have all these functions."""
    return sum(stack["kept_bytes"] for stack in row["stacks"] if set(functions) <= set(stack["frames"])) / MB


@contextmanager
def growing(d, argv):
    with running(d, argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process


def warm_up(d, process, command, *functions):
    """Repeats a command until its stacks are whole: unwind tables and runtimes are loaded when first met."""
    wait_until(lambda: ask(process, command) and kept(row_of(d, process.pid), *functions), timeout=90, interval=0.3)
