"""Run one arm: the fixture, the fixture again, and three nudges of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np

from ..keras_backends import backend
from ..recording.recorder import Recorder
from ..server.failure import CaseError
from ..server.job import Job
from ..shared import names, push, scheme
from ..shared.messages import FixtureSpec, Recording, RunArm
from ..shared.scheme import Array
from ..trial import Trial
from . import drift, fixed_signs, layers_off, replays

UNNUDGED_RUNS = (0, 0)


def runs_for(fixture: FixtureSpec) -> Sequence[int]:
    """The nudge of each run of an arm."""
    if fixture.movable:
        return (*UNNUDGED_RUNS, *scheme.NUDGES)
    return UNNUDGED_RUNS


def _as_output(value: Array) -> Array:
    """Widen a variable that is a counter, since those have different widths in different versions."""
    if value.dtype.kind == "i":
        return value.astype(np.int64)
    return value


def _record_run(trial: Trial, recorder: Recorder, nudge: int) -> set[str] | None:
    """Returns the variables that it recorded, or None if the step does not take nudged inputs."""
    try:
        outputs = trial.run(nudge)
    except Exception as error:
        if nudge == 0:
            raise
        trial.job.note(f"the step raises {type(error).__name__} on nudged inputs, so the tolerance decides")
        return None

    values, changed = trial.variables()
    recorded = changed | (values.keys() & set(trial.job.fixture.changed))
    before = {}
    for name, value in values.items():
        if name in recorded:
            outputs[names.of_variable(name)] = _as_output(value)
            before[names.of_variable(name)] = trial.before_run[name]
    recorder.add(outputs, before)
    return recorded


def _record_start(trial: Trial, recorder: Recorder, variable: str, nudges: list[int]) -> None:
    """An update that rounds to nothing in another arm leaves it no record. The start stands in for that arm."""
    tensor = recorder.tensors[names.of_variable(variable)]
    tensor["start"] = []
    for index, nudge in enumerate(nudges):
        start = push.nudge_variables({variable: trial.state.start[variable]}, nudge, trial.units, trial.pushed)
        summary = recorder.summarise(_as_output(start[variable]), whole=nudge == 0)
        tensor["start"].append(summary)
        if tensor["runs"][index]["dtype"] == "missing":  # so it did in this run
            tensor["runs"][index] = summary


def _truncates_products(trial: Trial) -> bool:
    if not trial.job.fixture.bfloat16_products or backend.name_in_use():
        return False

    from ..tf.truncation import truncates_products

    return truncates_products(trial.runner.evaluate)


def keeping_sketches_only(job: Job) -> Callable[..., str]:
    """Make a recorder's `keep`, which passes over the full tensors."""

    def keep(data: Any, digest: str = "") -> str:
        return digest or job.keep(data)  # only a full tensor comes with its digest

    return keep


def record(trial: Trial, runs: Sequence[int], has_traced_mode: bool = False, sketches_only: bool = False) -> Recording:
    """Make the evidence of a built trial. No verdict needs the full tensors, which `sketches_only` leaves out."""
    keep = keeping_sketches_only(trial.job) if sketches_only else trial.job.keep
    recorder = Recorder(keep, trial.job.scheme)
    loaded = dict(trial.state.start) if trial.case.own_weights else {}

    done = []
    variables: set[str] = set()
    for nudge in runs:
        recorded = _record_run(trial, recorder, nudge)
        if recorded is None:
            break
        done.append(nudge)
        variables |= recorded
    if not recorder.tensors:
        raise CaseError("the step returns nothing and changes no variable, so there is nothing to compare")

    for variable in sorted(variables - set(trial.job.fixture.changed)):
        _record_start(trial, recorder, variable, done)
    for variable, value in loaded.items():
        summary = recorder.summarise(_as_output(value), whole=True)
        recorder.tensors[names.of_loaded(variable)] = {"runs": [summary, summary]}

    followed = None
    if trial.case.steps > 1:
        followed = drift.follow(trial, recorder, has_traced_mode)

    return Recording(
        **recorder.finish(),
        unmatched=trial.unmatched(),
        same=trial.case.same,
        drift=followed,
        random_layers=sorted(trial.random_layers),
        draws=trial.tallies,
        has_fixed_shuffles=trial.has_fixed_shuffles,
        truncates_products=_truncates_products(trial),
        keras_backend=backend.name_in_use(),
    )


def run(job: Job, task: RunArm) -> Recording:
    if backend.name_in_use():  # all that the further recordings are about is TensorFlow's
        plain = Trial(job)
        plain.build()
        return record(plain, runs_for(job.fixture), task.has_traced_mode)

    trial = replays.WatchedTrial(job)
    trial.build()

    runs = runs_for(job.fixture)
    record_arm = functools.partial(record, runs=runs, has_traced_mode=task.has_traced_mode)
    recording = record_arm(trial)
    if recording.draws:  # the arm has its result, and must keep it whatever becomes of the further runs
        job.report(recording, provisional=True)
    recording = layers_off.with_layers_off(trial, recording, record_arm)
    recording = fixed_signs.with_fixed_signs(trial, recording, record_arm)

    def record_replay(changed: Trial) -> Recording:
        return layers_off.with_layers_off(changed, record_arm(changed), record_arm)

    return replays.with_replays(trial, recording, record_replay, len(runs))
