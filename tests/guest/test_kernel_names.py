"""Names under the hardened unit, on a kernel whose modules come and go or that hides itself."""

import pytest
from harness import TOP
from harness.guest import FOR_EMULATION

SOURCE = (TOP / "tests/guest/modules/burn/burn.c").read_text()
CONFIG = "budget = 0\ninterval = 1m\n" + FOR_EMULATION + "".join(
    f"[{name}]\nenabled = no\n" for name in ("latency", "locks", "waits"))
SPIN = "timeout 1 sh -c 'while :; do :; done' || :"


def samples(guest, *filters):
    rows = guest.json("top", "--limit", "0", *filters)["rows"]
    return {(row["dso"], row["symbol"]): row["samples"] for row in rows}


def build(guest, tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / f"{name}.c").write_text(SOURCE.replace("burn_cycles", f"{name}_cycles"))
    return guest.build_module(tmp_path / name)


@pytest.mark.usually_on("6.1")
@pytest.mark.timing
def test_modules_and_bpf_programs_that_come_and_go(guest, tmp_path):
    modules = {name: build(guest, tmp_path, name) for name in ("first", "second")}
    guest.start_profd(CONFIG)
    # All are gone by the time of the query, and each is likely to take the last one's address.
    # Reading kallsyms takes seconds under emulation, so each stays until the thread that does it waits for news again.
    guest.sh("""
        comm=$(grep -lx profd-modules /proc/$(systemctl show --value -p MainPID profd)/task/*/comm)
        await_reading() { until grep -q poll ${comm%comm}wchan; do sleep 0.2; done; }
        await_reading""" + "".join(f"""
        insmod {modules[name]}
        await_reading
        for i in $(seq 10); do echo 100 >/sys/module/{name}/parameters/ms; done
        rmmod {name}""" for name in ("first", "second", "first")))
    guest.sh([guest.workload("names_bpf"), "planted", "1"])
    counts = samples(guest, "--kernel")
    first, second = (counts.get((f"[{name}]", f"{name}_cycles"), 0) for name in modules)
    assert second >= 30 and 1.3 < first / second < 3, counts
    programs = samples(guest, "--comm", "names_bpf", "--dso", "[[]bpf]")
    planted = sum(count for (_, symbol), count in programs.items() if symbol.endswith("_planted"))
    assert planted >= max(10, 0.8 * sum(programs.values())), programs
    assert not [symbol for _, symbol in counts if symbol.startswith(("__pfx_", "__cfi_"))]

    folder = "/usr/lib/debug/lib/modules/$(uname -r)/extra"
    guest.sh(f"mkdir -p {folder}; cp {modules['first']} {folder}")
    try:
        line = SOURCE[:SOURCE.index("The hot line")].count("\n") + 1
        rows = guest.json("top", "--dso", "[[]first]", "--sort", "srcline")["rows"]
        assert rows[0]["srcline"] == f"first.c:{line}"
    finally:
        guest.sh(f"rm -r {folder}")


@pytest.mark.usually_on("6.12")
def test_user_code_is_named_under_the_unit(guest):
    guest.start_profd(CONFIG)
    jit = f"setpriv --reuid nobody {guest.workload('names_jit')} before 1 generated"
    guest.wait_until(lambda: guest.sh(jit) and samples(guest, "--dso", "[[]jit]").get(("[jit]", "generated"), 0) >= 20)
    # It takes its name only once it has started, since Python's start calls time() too.
    guest.sh("""python3 -Sc 'from time import *
with open("/proc/self/comm", "w") as comm: comm.write("clocks")
while True: list(map(clock_gettime, [5] * 99999))' &""")
    wanted = ("[vdso]", "__vdso_clock_gettime")
    vdso = guest.wait_until(lambda: wanted in (found := samples(guest, "--comm", "clocks", "--dso", "[[]vdso]")) and found)
    assert set(vdso) == {wanted}


@pytest.mark.usually_on("6.12")
def test_hidden_kernel_addresses(guest):
    guest.sh("sysctl kernel.kptr_restrict=2")
    try:
        guest.start_profd(CONFIG)
        guest.sh(f"{SPIN}; timeout 1 dd if=/dev/zero of=/dev/null bs=1M || :")
        assert "kptr_restrict" in guest.ctl("status").stdout
        assert "kptr_restrict" in guest.ctl("top").stdout
        assert set(samples(guest, "--kernel")) == {("[kernel]", "[kernel+0x0]")}
        guest.wait_until(lambda: guest.sh(SPIN) and sum(samples(guest, "--dso", "dash").values()) >= 10)
        assert "ffffffff" not in guest.ctl("dump").stdout
    finally:
        guest.sh("sysctl kernel.kptr_restrict=0")
    guest.sh(SPIN)
    assert len(samples(guest, "--kernel")) > 1


@pytest.mark.kernels("6.1")
def test_a_kernel_that_is_locked_down(guest):
    try:
        guest.sh("echo integrity >/sys/kernel/security/lockdown")
        guest.start_profd(CONFIG)
        guest.sh("timeout 1 dd if=/dev/zero of=/dev/null bs=1M || :")
        assert not max((counts := samples(guest, "--kernel")), key=counts.get)[1].startswith("[")
        guest.stop_profd()
        guest.sh("echo confidentiality >/sys/kernel/security/lockdown; systemctl start profd")
        assert "lockdown (confidentiality)" in guest.ctl("status").stdout
    finally:
        guest.close()
