"""Which intervals a window takes in, and what the answer says about it."""

import json
import time
from datetime import datetime, timedelta, timezone

import pytest

from cli.windows import SECOND, T0, at, by, interval, refusal, serve, span
from harness import run, tool

# The generator's samples depend on their time, so this one is not taken from the clock.
GENERATED_START = 1_798_621_200


@pytest.fixture(scope="module")
def d(module_daemon, tmp_path_factory):
    """Ten minutes from T0, a gap of ten, a reboot, and ten more."""
    return serve(module_daemon, tmp_path_factory.mktemp("windows"), [
        interval(0, repeat=60, cpu=[{"stack": "early"}], machine={"boot_id": "a"}),
        interval(1200, repeat=60, cpu=[{"stack": "late"}], machine={"boot_id": "b"})])


def test_the_default_is_the_last_five_minutes_of_a_store_that_is_only_served(d):
    top = d.json("top")
    assert (span(top), top["samples"], top["notices"]) == ((1500, 1800), 30, [])
    assert span(d.json("top", "--until", at(400))) == (100, 400)


def test_a_window_that_cuts_through_intervals_takes_them_whole_and_says_so(d):
    top = d.json("top", "-S", at(15), "-U", at(25))
    assert (span(top), top["samples"], top["observed_ns"]) == ((10, 30), 2, 20 * SECOND)
    assert top["notices"] == ["the window was widened by 10.0 s to whole stored intervals"]


def test_one_answers_end_is_the_next_ones_start(daemon, tmp_path):
    start = T0 * SECOND + 123456789
    d = serve(daemon, tmp_path, [{"start_ns": start, "end_ns": start + SECOND, "duration_ns": SECOND,
                                  "repeat": 5, "cpu": [{"stack": "f"}]}])
    first = d.json("top", "-U", at(2))
    rest = d.json("top", "-S", first["until"])
    assert (first["samples"], rest["samples"]) == (2, 3)


def test_gaps_and_reboots_are_named_and_do_not_thin_the_rate(d):
    top = d.json("top", "--since", at(-3600))
    assert (span(top), top["observed_ns"]) == ((0, 1800), 1200 * SECOND)
    assert top["notices"] == ["nothing was recorded in the first 1h 00m of the window asked for",
                              "this window has gaps: nothing was recorded for 10m 00s of it",
                              "the machine was rebooted during this window"]


@pytest.mark.parametrize("words, why", [
    (["-S", at(-900), "-U", at(-600)], "ends 10m 00s before the oldest record"),
    (["-S", at(700), "-U", at(800)], "profd was not running"),
    (["-S", at(2100)], "begins 5m 00s after the newest record"),
    (["-S", "2099-01-01"], "after the newest record"),
])
@pytest.mark.parametrize("command", [["top"], ["callers", "f"], ["timeline"], ["diff"]])
def test_an_empty_window_is_no_failure_and_says_why(d, command, words, why):
    text = d.ctl(*command, *words).stdout
    assert why in text and "The store holds" in text


def test_an_empty_window_still_has_the_common_fields(d):
    top = d.json("top", "-S", at(700), "-U", at(800))
    assert (span(top), top["lost"], top["samples"], top["rows"]) == ((700, 800), 0, 0, [])


@pytest.mark.parametrize("hour, end_form", [(6, "%H:%M:%S"), (22, "%Y-%m-%d %H:%M:%S")], ids=["today", "yesterday"])
def test_times_are_read_and_shown_in_the_clients_zone(d, hour, end_form):
    """The zone is one in which T0, some three hours ago, was 45 minutes past `hour`."""
    east = (hour - T0 // 3600 + 12) % 24 * 60 - 12 * 60 + 45
    zone = timezone(timedelta(minutes=east))
    env = {"TZ": f"NPT{'-' if east > 0 else '+'}{abs(east) // 60}:{abs(east) % 60}"}
    since, until = (datetime.fromtimestamp(T0 + seconds, zone) for seconds in (60, 120))
    for form in ("%Y-%m-%d %H:%M:%S", "%H:%M", "%A %H:%M", f"%Y-%m-%dT%H:%M:%S{since.isoformat()[-6:]}"):
        top = d.json("top", "-S", since.strftime(form), "-U", until.strftime(form), env=env)
        assert span(top) == (60, 120), form
    text = d.ctl("top", "-S", at(60), "-U", at(120), env=env).stdout
    assert f"{since:%Y-%m-%d %H:%M:%S} to {until:{end_form}} NPT" in text


def test_relative_times_count_back_from_now(d):
    minutes = int(time.time() - T0 - 900) // 60
    for form in (f"{minutes}m", f"-{minutes}m", f"{minutes} minutes ago"):
        assert by(d.json("top", "--since", form, "--until", "now"), "symbol") == {"late": 60}


def test_a_clock_time_that_is_still_to_come_may_end_a_window(daemon, tmp_path):
    d = serve(daemon, tmp_path, [{"start": -60, "cpu": [{"stack": "f"}]}])
    since, until = (time.strftime("%H:%M", time.localtime(time.time() + s)) for s in (-180, 180))
    assert d.json("top", "-S", since, "-U", until)["samples"] == 1


def test_a_window_that_ends_before_it_begins_is_refused(d):
    assert "must be earlier" in refusal(d.ctl("top", "-S", "1h", "-U", "2h", check=False), 2)


def test_a_rolled_up_window_names_what_is_gone(daemon, tmp_path):
    """The store is too small for three hours, so its oldest part is at the coarsest level."""
    run([tool("generate_store"), tmp_path, "cpus=1", "cgroups=4", "frequency=9", "interval=5m",
         f"start={GENERATED_START}", "span=3h", "store=1M"])
    d = daemon("--no-collect", state_dir=tmp_path)
    oldest = span(d.json("top", "-S", f"@{GENERATED_START}"))[0]
    window = ["-S", at(oldest + 10), "-U", at(oldest + 20)]
    top = d.json("top", "--sort", "pid,srcline", *window)
    assert span(top)[1] - oldest >= 600 and {row["pid"] for row in top["rows"]} == {None}
    assert top["total_ns"] == pytest.approx(top["observed_ns"], rel=0.01)
    for words in "widened", "only functions", "no longer has the label 'pid'":
        assert words in " ".join(top["notices"])
    assert "label" not in " ".join(d.json("top", "--sort", "comm", *window)["notices"])
