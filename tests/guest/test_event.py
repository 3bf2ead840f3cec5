"""The event signal on older kernels, under systemd, for the whole machine."""
import pytest
from harness.guest import FOR_EMULATION


@pytest.mark.usually_on("6.1")
def test_a_software_event_and_tracepoints_are_counted(guest):
    guest.start_profd("budget = off\n" + FOR_EMULATION)
    # The counts need the program's names, and the unwind table of the C library.
    guest.wait_until(lambda: guest.sh([guest.workload("events"), "calls", "100000"]) and
                     "make_calls;syscall" in guest.ctl("dump", "--comm", "events").stdout)
    for event, mode, function in [("page-faults", "faults", "touch_pages"),
                                  ("syscalls:sys_enter_getppid", "calls", "make_calls")]:
        guest.ctl("run", "-q", "-e", event, guest.workload("events"), mode, "400")
        rows = guest.json("top", "--signal", "event", "--label", f"event={event}", "--children", "-n", "0")["rows"]
        assert {row["symbol"]: row["children_events"] for row in rows}[function] == pytest.approx(400, abs=4)

    # These fire under the scheduler's locks, and in interrupts.
    for event in ("sched:sched_switch", "context-switches", "irq:softirq_entry"):
        guest.ctl("boost", "-e", event, "--for", "1m")
    guest.sh([guest.workload("events"), "sleeps", "40"])
    guest.ctl("boost", "--for", "0")
    for event in ("sched:sched_switch", "context-switches", "irq:softirq_entry"):
        assert guest.json("top", "--signal", "event", "--label", f"event={event}")["total_events"] > 10
