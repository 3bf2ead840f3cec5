"""Floods of binaries, and a huge one, at full size."""

from harness import wait_until
from live.names import (CONFIG, FLAGS, assert_mostly, churn, descriptors, samples, spinner)

MIB = 1 << 20
BINARIES = 20000


def test_memory_levels_off_over_20000_binaries(daemon, tmp_path):
    d = daemon(*FLAGS, config=CONFIG)
    memory, open_files = [], []
    for first in range(0, BINARIES, 1000):
        functions = churn(d, tmp_path, range(first, first + 1000), batch=500)
        status = d.json("status")
        memory.append(status["rss_bytes"] + status["map_bytes"])
        open_files.append(len(descriptors(d.pid)))
    print([round(used / MIB, 1) for used in memory])
    counts = samples(d, "--user", "--comm", "program*")
    assert sum(counts[function] > 0 for function in functions) >= 0.9 * len(functions)
    assert max(memory) < status["memory_limit_bytes"]
    assert min(memory[-5:]) < max(memory[5:10]) + 2 * MIB
    assert min(open_files[-5:]) <= max(open_files[:5])
    assert len(list((d.state_dir / "symbols").iterdir())) <= 1.2 * 4096
    assert not {"naming_failed", "not_named"} & status["lost"].keys()


def test_a_binary_of_1_gb(daemon, tmp_path):
    d = daemon(*FLAGS, config=CONFIG)
    source = tmp_path / "bulk.s"
    source.write_text('.section .note.GNU-stack, ""\n.text\n' + "".join(
        f".type bulk{i}, @function\nbulk{i}: .skip 2048\n.size bulk{i}, 2048\n" for i in range(1 << 19)))
    program = spinner(tmp_path / "huge", "huge_spin", source)
    try:
        assert program.stat().st_size > 1024 * MIB
        d.run([program, "1"])
        wait_until(lambda: samples(d, "--dso", "huge")["huge_spin"], timeout=60)
        assert_mostly(samples(d, "--dso", "huge"), "huge_spin")
        wait_until(lambda: not d.json("status")["symbols"]["helpers"])
        status = d.json("status")
        assert status["rss_bytes"] + status["map_bytes"] < status["memory_limit_bytes"]
    finally:
        program.unlink()
