"""The configuration file as people save it, and profd's flags."""
import pytest
from harness import BUILD, TOP, run

CLEAN = """\
[profd]
interval = 10s
store = 512M
budget = 0.5%
[cpu]
frequency = 49
unwind = no
[latency]
probes = syscall:fsync ext4_*
"""


@pytest.fixture
def check(tmp_path):
    def check(content, *flags):
        path = tmp_path / "profd.conf"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run([f"{BUILD}/profd", "--check-config", "--config", str(path), *flags], check=False)

    return check


def values(result):
    assert result.returncode == 0, result.stderr
    found, section = {}, None
    for line in result.stdout.splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif " = " in line:
            key, value = line.split(" = ")
            found[f"{section}.{key}"] = value
    return found


def test_a_clean_file_sets_its_values(check):
    found = values(check(CLEAN))
    assert (found["cpu.frequency"], found["cpu.unwind"], found["profd.budget"]) == ("49", "no", "0.5%")
    assert found["latency.probes"] == "syscall:fsync ext4_*"


SAME = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "indented": "".join("\t  " + line + "  \n" for line in CLEAN.splitlines()),
    "no spaces": CLEAN.replace(" = ", "="),
    "no-break spaces": CLEAN.replace(" = ", "\u00a0=\u00a0"),
    "letter case": CLEAN.replace("[cpu]", "[ CPU ]").replace("frequency", "Frequency").replace("= no", "= No"),
    "comments": "".join(f"{line}  {'#;'[i % 2]} why\n" for i, line in enumerate(CLEAN.splitlines())),
    "long comment": "# " + "x" * 5000 + "\n" + CLEAN,
    "units": CLEAN.replace("10s", "10 s").replace("512M", "0.5 GiB").replace("49", "49 Hz").replace("%", " %"),
    "quotes": CLEAN.replace("10s", '"10 seconds"').replace("= no", "= 'off'"),
    "no first section": CLEAN.replace("[profd]\n", ""),
    "split list": CLEAN.replace(" ext4_*", ",\nprobes = ext4_*"),
}


@pytest.mark.parametrize("form", SAME)
def test_other_ways_to_save_it_mean_the_same(check, form):
    assert values(check(SAME[form])) == values(check(CLEAN))


@pytest.mark.parametrize("content, line, words", [
    ("\n\nintervall = 5s\n", 3, "did you mean 'interval'"),
    ("[cpus]\nfrequency = 9\n", 2, "did you mean [cpu]"),
    ("[cpu]\nmemory = 64M\n", 2, "put it under [profd]"),
    ("interval = 10\n", 1, "a number and a unit"),
    ("interval\n", 1, "key = value"),
    ("interval =\n", 1, "missing"),
    ("\n[cpu] frequency = 9\n", 2, "line to itself"),
    ("retention = 3M\n", 1, "minutes or months"),
    ("memory = 512\n", 1, "out of range"),
    ("budget = 0,5\n", 1, "not a percentage"),
    ("[cpu]\nfrequency = 100000\n", 2, "1 to 10000 Hz"),
    ("[cpu]\nfrequency = 1,000\n", 2, "digits alone"),
    ("[cpu]\nevent = cycle\n", 2, "cpu-clock or cycles"),
    ("interval = 1s\ninterval = 2s\n", 2, "another value on line 1"),
    ("state_dir = here\n", 1, "absolute"),
    ("[latency]\nprobes = " + "a " * 200, 2, "repeating its key"),
    (CLEAN.encode("utf-16"), 1, "UTF-8"),
], ids=lambda value: str(value)[:24])
def test_a_bad_line_is_named_with_its_cause(check, content, line, words):
    result = check(content)
    assert result.returncode == 1
    assert f"profd.conf:{line}: " in result.stderr and words in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_lists_inside_a_pair_keep_their_commas(check):
    pair = "io=pair:a:begin:a:end:dev,ino:op,dev"
    found = values(check(f"[latency]\nprobes = syscall:read,{pair}, func:f,func:g\n"))
    assert found["latency.probes"] == f"syscall:read {pair} func:f func:g"


def test_keys_override_the_preset_and_flags_override_both(check):
    found = values(check("store = 8M\ninterval = 5s\npreset = small\n", "--interval", "2s"))
    assert (found["profd.memory"], found["profd.store"], found["profd.interval"]) == ("20M", "8M", "2s")


def test_what_is_printed_reads_back_the_same(check):
    first = check(CLEAN)
    assert check(first.stdout).stdout == first.stdout


def test_the_sample_file_shows_every_key_with_its_default(check):
    sample = open(f"{TOP}/systemd/profd.conf").read()
    defaults = values(check(""))
    uncommented = "".join(line[1:] if line[:1] == "#" and line[1:2].isalpha() else line
                          for line in sample.splitlines(keepends=True))
    assert values(check(sample)) == values(check(uncommented)) == defaults
    for key in defaults:
        assert f"\n#{key.split('.')[1]} = " in sample


@pytest.mark.parametrize("flags, words", [
    (["--frequncy", "9"], "did you mean --frequency"),
    (["--frequency", "100000"], "1 to 10000 Hz"),
    (["--interval"], "needs a value"),
    (["--interval", "soon"], "not a duration"),
    (["top"], "profctl"),
])
def test_a_bad_flag_is_wrong_usage(check, flags, words):
    result = check("", *flags)
    assert result.returncode == 2 and words in result.stderr and result.stderr.count("\n") == 1
