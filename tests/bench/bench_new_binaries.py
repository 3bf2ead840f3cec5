"""What a stream of programs that profd has never seen costs, as when a test suite or `configure` runs."""
import os
import time

from bench.bench_daemon import bpf_ns, bpf_statistics, start  # noqa: F401
from harness import wait_until
from live.names import spinner

COUNT = int(os.environ.get("PROFD_BENCH_BINARIES", "500"))


def bench_new_binaries(daemon, cgroup, report, tmp_path):
    """They run one after another, for 40 ms each, and differ in the name of their function."""
    model = spinner(tmp_path / "model", "spin_000000")
    paths = [tmp_path / f"program{number}" for number in range(COUNT)]
    for number, path in enumerate(paths):
        path.write_bytes(model.read_bytes().replace(b"spin_000000", b"spin_%06d" % (number + 1)))
        path.chmod(0o755)
    d, own = start(daemon, cgroup)
    d.run([model, "1"])  # The tables of the C library are made once.
    wait_until(lambda: d.json("status")["symbols"]["helpers"] == 0)
    since = d.json("top")["until"]
    began, spent = time.monotonic(), own.cpu_ns() + bpf_ns(own)
    d.run(["sh", "-c", 'for program; do "$program" 0.04; done', "sh", *paths], timeout=600)
    spent, seconds = own.cpu_ns() + bpf_ns(own) - spent, time.monotonic() - began
    flags = ("--since", since, "--comm", "program*")
    stacks = [line.rsplit(" ", 1) for line in d.ctl("dump", "--format", "folded", *flags).stdout.splitlines()]
    cut = sum(int(weight) for stack, weight in stacks if "_start;" not in stack) / sum(int(weight) for _, weight in stacks)
    report(f"{COUNT} new binaries of 40 ms each: CPU", spent / 1e7 / seconds / os.cpu_count(), "%", at_most=1)
    report("  for each binary", spent / 1e6 / COUNT, "ms")
    report("  their stacks that were cut short", 100 * cut, "%", at_most=3)
