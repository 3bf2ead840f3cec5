"""Files that hang, break or come in floods cost their own names and nothing more."""

import contextlib
import os
import random
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
from harness import run, wait_until
from live.names import (CONFIG, FLAGS, assert_mostly, build_id, churn, descendants, descriptors,
                        faulty_mount, problems, samples, spinner, wait_for_files)
from live.stacks import collector

MIB = 1 << 20


def symbols_status(d):
    return d.json("status")["symbols"]


@contextlib.contextmanager
def running_from_faulty_mount(d, tmp_path, order):
    """Runs a program from a mount that misbehaves before profd first meets it."""
    program = spinner(tmp_path / "served", "remote_spin")
    # So large that only a parser reads the end of it, where the symbols are.
    (tmp_path / "padding").write_bytes(bytes(20 * MIB))
    run(["objcopy", "--add-section", f".padding={tmp_path}/padding", program])
    with faulty_mount(tmp_path, program) as (served, control), contextlib.ExitStack() as cleanup:
        process = subprocess.Popen([served, "60"])
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        cleanup.callback(control.unlink, missing_ok=True)
        schedstat = Path(f"/proc/{process.pid}/schedstat")
        wait_until(lambda: int(schedstat.read_text().split()[0]) > 50e6)
        control.write_text(order)
        (d.cgroup.path / "cgroup.procs").write_text(str(process.pid))
        wait_until(lambda: d.cgroup.cpu_ns() > 100e6)
        process.send_signal(signal.SIGSTOP)
        yield control, process


@pytest.mark.parametrize("order", ["hang 0", f"hang {MIB}"], ids=["opening", "parsing"])
def test_a_mount_that_stops_answering(daemon, tmp_path, order):
    d = daemon(*FLAGS, config=f"{CONFIG}[symbols]\ntimeout = 1s\n")
    local = spinner(tmp_path / "local", "local_spin")
    with running_from_faulty_mount(d, tmp_path, order) as (control, _):
        d.run([local, "0.1"])
        assert_mostly(samples(d, "--dso", "local"), "local_spin")
        wait_until(lambda: problems(d).get("program") == "unresponsive")
        assert not any(str(tmp_path) in target for target in descriptors(d.pid).values())
        unnamed = samples(d, "--dso", "program")
        assert unnamed and "remote_spin" not in unnamed
        control.unlink()
        wait_until(lambda: samples(d, "--dso", "program")["remote_spin"] >= 0.6 * unnamed.total(),
                   timeout=30)
        wait_until(lambda: symbols_status(d)["helpers_stuck"] == 0)


def test_a_parser_is_confined_and_a_stuck_one_does_not_delay_a_stop(daemon, tmp_path):
    d = daemon(*FLAGS, config=f"{CONFIG}[symbols]\ntimeout = 1m\n")

    def stuck_parser():
        for pid in descendants(d.pid):
            with contextlib.suppress(OSError):
                if (Path(f"/proc/{pid}/comm").read_text() == "profd-parser\n"
                        and "mount/program" in Path(f"/proc/{pid}/maps").read_text()):
                    return Path(f"/proc/{pid}")
        return None

    with running_from_faulty_mount(d, tmp_path, f"hang {MIB}"):
        parser = wait_until(stuck_parser)
        status = dict(line.split(":\t") for line in (parser / "status").read_text().splitlines())
        assert set(status["Uid"].split()) == set(status["Gid"].split()) == {"65534"}
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
        assert (status["Groups"].strip(), status["Seccomp"], status["NoNewPrivs"]) == ("", "2", "1")
        held = [target for fd, target in descriptors(parser.name).items() if fd > 2]
        assert held == [f"{tmp_path}/mount/program"]
        d.stop(timeout=15)


def test_a_table_that_comes_after_tables_were_turned_off_is_not_loaded(daemon, tmp_path):
    d = daemon(*FLAGS, config=CONFIG)
    with running_from_faulty_mount(d, tmp_path, f"hang {MIB}") as (control, _):
        wait_until(lambda: symbols_status(d)["files_pending"])
        d.reload(config=f"{CONFIG}[cpu]\nunwind = no\n")
        wait_until(lambda: not collector(d.json("status"), "stacks")["unwind"])
        control.unlink()
        wait_until(lambda: samples(d, "--dso", "program")["remote_spin"], timeout=30)
        wait_until(lambda: collector(d.json("status"), "stacks")["table_bytes"] == 0)


def test_a_file_that_fails_under_its_parser_is_not_tried_for_ever(daemon, tmp_path):
    d = daemon(*FLAGS, "--interval", "1s", config=CONFIG, env={"PROFD_DEBUG": "1"})
    with running_from_faulty_mount(d, tmp_path, f"fail {MIB}") as (_, process):
        wait_until(lambda: problems(d).get("program") == "damaged")
        process.send_signal(signal.SIGCONT)
        seen = d.cgroup.cpu_ns()
        while d.cgroup.cpu_ns() < seen + 1e9:
            d.ctl("top")
        assert d.log.count(": damaged") == 1


@pytest.mark.sanitize
@pytest.mark.timing
def test_corrupt_and_truncated_files_cost_only_their_own_names(daemon, tmp_path):
    d = daemon(*FLAGS, config=CONFIG)
    sound = spinner(tmp_path / "sound", "sound_spin", "-g")
    image = sound.read_bytes()
    (section_headers,) = struct.unpack_from("<Q", image, 0x28)
    loaded = image.index(b"GCC: (")
    generator = random.Random(2)
    for number in range(40):
        damaged = bytearray(image)
        if number % 4 == 0:
            del damaged[generator.randrange(loaded, len(image)):]
        for _ in range(30 * (number % 4)):
            start = generator.choice([loaded, section_headers])
            damaged[generator.randrange(start, len(image))] = generator.randrange(256)
        program = tmp_path / f"damaged{number}"
        program.write_bytes(damaged)
        program.chmod(0o755)
        d.run([program, "0.01"])
    d.run([sound, "0.1"])
    wait_for_files(d)
    assert_mostly(samples(d, "--dso", "sound"), "sound_spin")
    assert d.json("top", "--dso", "damaged*", "--sort", "srcline")["samples"] >= 200
    wait_for_files(d)


def lasting_descriptors(d):
    """How many it holds, without those that it opens for a moment in each interval."""
    counts = []
    for _ in range(8):
        counts.append(len(descriptors(d.pid)))
        time.sleep(0.03)
    return min(counts)


@pytest.mark.timing
def test_a_mount_can_be_unmounted_once_its_program_has_ended(daemon, tmp_path):
    # These load or attach BPF, and so take descriptors, when they first have something to do.
    lazy = "".join(f"[{name}]\nenabled = no\n" for name in ("runtimes", "waits", "blockers", "memory"))
    d = daemon(*FLAGS, "--interval", "1s", config=CONFIG + lazy)
    mount = tmp_path / "mount"
    mount.mkdir()
    counts = []
    for number in range(2):
        run(["mount", "-t", "tmpfs", "none", mount])
        try:
            d.run([spinner(mount / "mounted", f"mounted_{number}"), "0.1"])
            assert samples(d, "--dso", "mounted")[f"mounted_{number}"] >= 10
            run(["umount", mount])
        finally:
            run(["umount", "--lazy", mount], check=False)
        wait_until(lambda: not descendants(d.pid), timeout=30, what="idle helpers to end")
        counts.append(lasting_descriptors(d))
    assert counts[0] == counts[-1]


@pytest.mark.timing
def test_a_flood_of_binaries_keeps_the_cache_and_the_list_of_files_bounded(daemon, tmp_path):
    d = daemon(*FLAGS, config=f"{CONFIG}preset = small\nstore = 32M\n")
    functions = churn(d, tmp_path, range(700), batch=350)
    counts = samples(d, "--user", "--comm", "program*")
    assert sum(counts[function] > 0 for function in functions) >= 0.9 * len(functions)
    assert symbols_status(d)["files"] <= 640
    wait_until(lambda: len(list((d.state_dir / "symbols").iterdir())) <= 1.3 * 256)


def test_large_tables_keep_within_the_caches_share_of_the_store(daemon, tmp_path):
    d = daemon(*FLAGS, config=f"{CONFIG}store = 32M\n")

    def run_with_names(name, megabytes):
        source = tmp_path / f"{name}.s"
        source.write_text('.section .note.GNU-stack, ""\n.text\n' + "".join(
            f"f{i:0999}: ret\n" for i in range(int(megabytes * 1024))))
        d.run([spinner(tmp_path / name, f"{name}_spin", source), "0.05"])
        return samples(d, "--dso", name)[f"{name}_spin"]

    def cached_bytes():
        with contextlib.suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in (d.state_dir / "symbols").iterdir())
        return 1 << 60

    assert run_with_names("first", 2.5) and run_with_names("second", 2.5)
    assert not run_with_names("giant", 3.5) and problems(d)["giant"] == "too-large"
    wait_until(lambda: cached_bytes() <= 4 * MIB)
    d.restart(*FLAGS, config=CONFIG)  # The remedy is a larger store.
    d.run([tmp_path / "giant", "0.05"])
    assert samples(d, "--dso", "giant")["giant_spin"]


def test_tables_are_taken_from_the_cache_after_a_restart(daemon, tmp_path):
    d = daemon(*FLAGS, config=CONFIG)
    program = spinner(tmp_path / "cached", "cached_spin")

    def tables():
        d.run([program, "0.1"])
        d.ctl("top")
        return {path: path.stat().st_ino for path in (d.state_dir / "symbols").glob(f"{identity}-*")}

    identity = build_id(program)
    first = tables()
    assert len(first) == 2
    d.restart()
    assert tables() == first


def whole_share(d, program, *filters):
    """The share of the samples in the program's function that have a whole stack."""
    stacks = [line.rsplit(" ", 1) for line in d.ctl("dump", "--dso", program.name, *filters).stdout.splitlines()]
    return sum(int(n) for stack, n in stacks if "[truncated]" not in stack) / sum(int(n) for _, n in stacks)


def run_once(d, program):
    """Returns the filter for this run's samples."""
    process = d.spawn([program, "0.1"])
    process.wait()
    return "--pid", process.pid


def change_a_name(table):
    return table.replace(b"damaged_spin", b"damaged_spit")


def move_every_function(table):
    count = struct.unpack_from("<I", table, 4)[0]
    changed = bytearray(table)
    for at in range(12, 12 + 20 * count, 20):
        changed[at + 1] ^= 1
    return changed


def change_the_first_rules(table):
    """They are at the end of the first page, and stay well-formed."""
    end = 16 + 1960
    return table[:end - 200] + bytes(200) + table[end:]


@pytest.mark.timing
@pytest.mark.parametrize(("kind", "damage"), [
    ("names", change_a_name), ("names", move_every_function), ("names", lambda table: table[:-1]),
    ("unwind", change_the_first_rules), ("unwind", lambda table: b"")],
    ids=["a name", "offsets", "names cut short", "rules", "rules emptied"])
def test_a_damaged_table_in_the_cache_is_made_again(daemon, tmp_path, kind, damage):
    d = daemon(*FLAGS, config=CONFIG)
    program = spinner(tmp_path / "damaged", "damaged_spin", "-fomit-frame-pointer", "-static")
    d.run([program, "0.05"])
    d.ctl("top")
    (path,) = (d.state_dir / "symbols").glob(f"{build_id(program)}-*.{kind}*")
    sound = path.read_bytes()
    assert damage(sound) != sound
    path.write_bytes(damage(sound))
    if kind == "unwind":  # Until then the kernel has its own copy.
        d.restart()
    # This query waits for the new table, so the next run has it from its start.
    assert_mostly(samples(d, "--dso", "damaged", *run_once(d, program)), "damaged_spin")
    assert path.read_bytes() == sound and whole_share(d, program, *run_once(d, program)) > 0.5


@pytest.mark.timing
def test_a_program_first_run_on_a_full_disk_has_whole_stacks_and_later_names(daemon, tmp_path):
    cache = tmp_path / "state/symbols"
    cache.mkdir(parents=True)
    run(["mount", "-t", "tmpfs", "-o", "size=4M,mode=700", "none", cache])
    try:
        d = daemon(*FLAGS, config=CONFIG, state_dir=cache.parent)
        program = spinner(tmp_path / "cramped", "cramped_spin", "-fomit-frame-pointer", "-static")
        with open(tmp_path / "state/symbols/.filler", "wb", buffering=0) as filler:
            os.unlink(filler.name)  # Or else the cache would be trimmed of it.
            with contextlib.suppress(OSError):
                while filler.write(bytes(4096)):
                    pass
            run_once(d, program)
            assert problems(d)["cramped"] == "no-space"
            assert whole_share(d, program, *run_once(d, program)) > 0.5
        wait_until(lambda: samples(d, "--dso", "cramped")["cramped_spin"], timeout=45)
    finally:
        run(["umount", "--lazy", cache])
