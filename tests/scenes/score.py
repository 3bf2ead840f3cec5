"""Plays scenes, and scores what profd says against what they planted.

A scene is a generator that is given a Stage. It starts its services and yields. When they have a
history it is resumed, commits its fault, and yields a Truth for each. Scenes with the same `turn`
do that at the same time; so one that takes a whole CPU has a turn to itself.
"""

import fnmatch
import os
import statistics
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime

import pytest

from harness import BUILD

SEED = os.environ.get("SCENES_SEED", "1")
RESULTS = BUILD / "scenes"
INTERVAL = 10
SETUP, HISTORY, TURN = 15, 65, 55
LEAST_FAULT, MOST_FAULT, AFTERMATH = 35, 45, 20


@dataclass
class Truth:
    """The first cause must have this kind, process (a name or a pid) and function, and say these words."""

    kind: str
    process: str | int | None = None
    function: str | None = None
    words: str = ""
    raised_within: int = 30

    @classmethod
    def of(cls, kind, program, **more):
        return cls(kind, program.pid, program.function, **more)

    def misses(self, cause):
        """The parts that the cause has wrong. A method may have its class in front."""
        right = {"kind": cause["kind"] == self.kind,
                 "process": self.process is None or self.process in (cause.get("pid"), cause.get("comm")),
                 "function": self.function in (None, (cause.get("function") or "").rpartition(".")[2]),
                 "words": self.words in cause["summary"]}
        return [part for part in right if not right[part]]


@dataclass
class Scene:
    play: object
    turn: int = 0
    machine_kind: str = ""  # In the guest, that of an incident of no service which is this scene's.

    @property
    def name(self):
        return self.play.__name__


@dataclass
class Take:
    """One playing of a scene."""

    scene: Scene
    truths: list = field(default_factory=list)
    began: float = 0
    raised: dict = field(default_factory=dict)  # When each id was first listed.
    findings: list = field(default_factory=list)
    explain_ms: list = field(default_factory=list)
    error: str = ""
    turn_over: threading.Event = field(default_factory=threading.Event)


@dataclass
class Mark:
    """The score for one planted fault."""

    scene: str
    remark: str
    once: bool = False
    cause: bool = False
    start_error: float | None = None
    delay: float | None = None
    in_time: bool = False

    @property
    def placed(self):
        return self.start_error is not None and abs(self.start_error) <= INTERVAL

    def __str__(self):
        times = f"start {self.start_error:+4.0f} s, raised {self.delay:3.0f} s" if self.delay is not None else ""
        return (f"{self.scene:29} {'once' if self.once else 'NOT ONCE':8} {'right' if self.cause else 'WRONG':5} "
                f"{times:28} {self.remark}")


def chosen(scenes):
    """Those that match a glob in $SCENES, with no turn left empty."""
    globs = os.environ.get("SCENES", "*").split()
    scenes = [scene for scene in scenes if any(fnmatch.fnmatch(scene.name, glob) for glob in globs)]
    turns = sorted({scene.turn for scene in scenes})
    return [Scene(it.play, turns.index(it.turn), it.machine_kind) for it in scenes] or pytest.skip("none is in $SCENES")


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def sleep_until(moment):
    time.sleep(max(moment - time.monotonic(), 0))


def _is_its_own(take, row, scenes):
    """Where scenes share a daemon, an incident that is no other scene's counts against this one."""
    if seconds(row["since"]) < take.began - INTERVAL - 5:
        return False
    cgroup = row["victim"].get("cgroup") or ""
    return not any(cgroup.startswith(f"/{other.name}.slice/") or row["kind"] == other.machine_kind
                   for other in scenes if other is not take.scene and other.turn == take.scene.turn)


def _note_incidents(take, stage, sharing):
    for row in stage.incidents():
        if not sharing or _is_its_own(take, row, sharing):
            take.raised.setdefault(row["id"], stage.now())


def _watch_fault(take, stage, sharing):
    """The fault lasts until an interval after it has been raised, within limits."""
    most = max(MOST_FAULT, *(truth.raised_within + INTERVAL for truth in take.truths))
    while (lasted := stage.now() - take.began) < most:
        time.sleep(2 if sharing else 1)
        if lasted > MOST_FAULT:  # It is a leak, which is in nobody's way.
            take.turn_over.set()
        in_fault = [at for at in take.raised.values() if at > take.began]
        if len(in_fault) < len(take.truths):
            _note_incidents(take, stage, sharing)
        elif lasted >= LEAST_FAULT and stage.now() >= max(in_fault) + INTERVAL:
            break


def _explain(take, stage):
    """Keeps what a user would read."""
    text = stage.ctl("incidents")
    for incident in take.raised:
        began = time.perf_counter()
        text += "\n" + stage.ctl("explain", incident)
        take.explain_ms.append(1000 * (time.perf_counter() - began))
        take.findings.append(stage.json("explain", incident)["findings"][0])
    (RESULTS / f"{stage.name}.txt").write_text(f"{take.truths} at {time.ctime(take.began)}\n\n{text}")


def _save_snapshot(stage, name):
    (RESULTS / f"{name}.profd").unlink(missing_ok=True)
    stage.save_snapshot(RESULTS / f"{name}.profd")


def _await_turn(earlier, sharing):
    """On a slow machine the turns before may be late. A shared one needs time to recover from them."""
    late = [take for take in earlier if not take.turn_over.is_set()]
    for take in late:
        take.turn_over.wait()
    time.sleep(AFTERMATH if late and sharing else 0)


def _play(take, stage, start, earlier, sharing):
    sleep_until(start)
    try:
        with stage:
            script = take.scene.play(stage)
            stage.start_background()
            next(script)
            sleep_until(max(start + SETUP, time.monotonic()) + HISTORY + stage.random.uniform(0, INTERVAL))
            _await_turn(earlier, sharing)
            with stage.undo:
                stage.at_fault = True
                truths = next(script)
                take.began = stage.now()
                take.truths = truths if isinstance(truths, list) else [truths]
                _watch_fault(take, stage, sharing)
            take.turn_over.set()
            # A second incident for the same fault may come late. In a shared machine the next turn's would too.
            time.sleep(0 if sharing else AFTERMATH)
            _note_incidents(take, stage, sharing)
            if not sharing:
                _explain(take, stage)
                _save_snapshot(stage, stage.name)
    except (Exception, pytest.fail.Exception, pytest.skip.Exception):
        take.error = traceback.format_exc()
    take.turn_over.set()


def play(scenes, stages, share_a_daemon=False):
    RESULTS.mkdir(exist_ok=True)
    start, turn = time.monotonic(), TURN + AFTERMATH // 2 * share_a_daemon
    takes = [Take(scene) for scene in scenes]
    with ThreadPoolExecutor(len(scenes)) as pool:
        for take, stage in zip(takes, stages):
            earlier = [other for other in takes if other.scene.turn < take.scene.turn]
            pool.submit(_play, take, stage, start + take.scene.turn * turn, earlier, scenes if share_a_daemon else None)
    if share_a_daemon:  # Any sooner, this would hold up the later turns.
        for take, stage in zip(takes, stages):
            _explain(take, stage)
        _save_snapshot(stages[0], "guest")
    return takes


def marks_of(take):
    left = [finding for finding in take.findings if take.raised[finding["id"]] > take.began]
    if take.error:
        yield Mark(take.scene.name, "could not be staged")
        return
    for truth in take.truths:
        if not left:
            yield Mark(take.scene.name, "not raised")
            continue
        finding = min(left, key=lambda it: len(truth.misses(it["causes"][0])))
        left.remove(finding)
        cause, delay = finding["causes"][0], take.raised[finding["id"]] - take.began
        wrong = truth.misses(cause)
        yield Mark(take.scene.name, (f"wrong {', '.join(wrong)}: " if wrong else "") + cause["summary"],
                   once=len(take.findings) <= len(take.truths), cause=not wrong,
                   start_error=seconds(finding["since"]) - take.began, delay=delay, in_time=delay <= truth.raised_within)


def report_score(report, title, takes):
    """A scene that could not be staged counts as a miss, and fails the benchmark."""
    marks = [mark for take in takes for mark in marks_of(take)]
    lines = "".join(f"{mark}\n" for mark in marks)
    (RESULTS / f"score of {title}.txt").write_text(lines)
    print(f"\n{title}, seed {SEED}; each explanation is in {RESULTS}\n{lines}")
    title = f"{title} ({len(marks)} faults)"
    for name, part, target in (("raised, once each", "once", 95), ("true cause first", "cause", 90),
                               ("start within an interval", "placed", 100),
                               ("raised in 30 s, a leak in 2 min", "in_time", 100)):
        report(f"{title}: {name}", 100 * statistics.mean(getattr(mark, part) for mark in marks), "%", at_least=target)
    if delays := [mark.delay for mark in marks if mark.delay is not None]:
        report(f"{title}: median time to raise", statistics.median(delays), "s", at_most=30)
    if errors := [f"{take.scene.name}: {take.error}" for take in takes if take.error]:
        pytest.fail("\n".join(errors), pytrace=False)
