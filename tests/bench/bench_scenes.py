"""The score on staged incidents. $SCENES picks some by globs, and $SCENES_SEED varies them."""

import pytest

from scenes import held_out, in_guest, on_host
from scenes.score import SEED, chosen, play, report_score
from scenes.stage import GuestStage, HostStage


def score_on_host(title, scenes, daemon, cgroup, report):
    takes = play(scenes, [HostStage(scene.name, SEED, daemon, cgroup) for scene in scenes])
    if times := [ms for take in takes for ms in take.explain_ms]:
        report(f"{title}: the slowest explain", max(times), "ms", at_most=500)
    report_score(report, title, takes)


def bench_scenes_on_the_host(daemon, cgroup, report, capsys):
    with capsys.disabled():
        score_on_host("scenes on the host", chosen(on_host.SCENES), daemon, cgroup, report)


def bench_held_out_scenes(daemon, cgroup, report, capsys):
    with capsys.disabled():
        score_on_host("held-out scenes", chosen(held_out.SCENES), daemon, cgroup, report)


@pytest.mark.kernels("6.12")
def bench_scenes_in_the_guest(fresh_guest, report, tmp_path, capsys):
    scenes, guest = chosen(in_guest.SCENES), fresh_guest()
    guest.allow_kernel_message("blocked for more than")
    in_guest.prepare(guest)
    guest.start_profd("budget = off\n[cpu]\nfrequency = 19\n")
    takes = play(scenes, [GuestStage(scene.name, SEED, guest, tmp_path) for scene in scenes], share_a_daemon=True)
    with capsys.disabled():
        report_score(report, "scenes in the guest", takes)
