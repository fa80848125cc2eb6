"""On Keras 3, also record what an arm gives in Keras 2's way, so that the judge can prove a known difference.

An arm cannot know whether it will be compared with Keras 2, perhaps months later. So it does this whenever its step
uses something that changed. Each change is undone on top of those before it.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from ..recording.recorder import Outputs, Recorder
from ..server.job import Job
from ..shared import names
from ..shared.keras_changes import KerasChange
from ..shared.messages import Json, Recording
from ..shared.scheme import Array
from ..tf import keras_2_ways
from ..tf.moving_variance import MovingVariances
from ..tf.state import same_bits
from ..trial import Trial

Record = Callable[[Trial], Recording]


class _Corrected(NamedTuple):
    """The moving variances of one run, by their names as tensors."""

    after: Outputs  # as Keras 2 would have left them
    before: dict[str, Array]


class WatchedTrial(Trial):
    """A trial that notices what its step uses of Keras 3. That changes nothing in what it computes."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.ways: list[keras_2_ways.Keras2Way] = []
        self.corrected: list[_Corrected] = []  # one for each run so far
        self._variances = MovingVariances(self._batch_size())
        if keras_2_ways.is_keras_3():
            self.ways = [way() for way in keras_2_ways.WAYS]
            self._variances.watch()

    def _batch_size(self) -> int | None:
        lengths = [len(array) for array in self.inputs.values() if array.ndim]
        return max(lengths, key=lengths.count, default=None)

    def begin(self, nudge: int, units: int) -> dict[str, Array]:
        self._variances.begin_run()
        return super().begin(nudge, units)

    def run(self, nudge: int, units: int | None = None) -> Outputs:
        outputs = super().run(nudge, units)
        self.corrected.append(self._correct_variances(outputs))
        return outputs

    def _correct_variances(self, outputs: Outputs) -> _Corrected:
        corrected = _Corrected(after={}, before={})
        steps = min(self.case.steps, names.JUDGED_STEPS)
        for path, variable in self.state.named.items():
            if not self._variances.is_updated(variable):
                continue

            before = self.before_run[path]
            after = self.runner.read(variable)
            unbiased = self._variances.as_in_keras_2(variable, before, after, steps)
            corrected.after[names.of_variable(path)] = unbiased.copy()
            corrected.before[names.of_variable(path)] = before

            for name, value in outputs.items():  # the step may also return the variable
                if value is not None and value.dtype == after.dtype and same_bits(value, after):
                    corrected.after[name] = unbiased.copy()
        return corrected

    def switch_on(self, way: keras_2_ways.Keras2Way) -> None:
        way.is_on = True
        self.trace_again()
        self.corrected.clear()


def with_replays(trial: WatchedTrial, recording: Recording, record: Record, run_count: int) -> Recording:
    """Add the replays to an arm's `recording`. `record` makes another one, of `run_count` runs."""
    job = trial.job
    trial.job = _aside(job)
    trial.case = dataclasses.replace(trial.case, steps=min(trial.case.steps, names.JUDGED_STEPS))

    replays = list(_of_variances(trial, KerasChange.MOVING_VARIANCE, run_count))
    for way in [way for way in trial.ways if way.would_differ]:
        # The arm has its result, and must keep it whatever becomes of a replay.
        job.report(dataclasses.replace(recording, replays=replays), provisional=True)
        try:
            trial.switch_on(way)
            again = dataclasses.replace(record(trial), drift=None)
        except Exception:
            break
        replays.append(_replay(way.change, vars(again), is_partial=False))
        replays += _of_variances(trial, way.change, run_count)
    return dataclasses.replace(recording, replays=replays)


def _aside(job: Job) -> Job:
    """Make a copy of the job whose notes go nowhere, and which keeps sketches but no full tensors."""
    aside = copy.copy(job)
    aside.notes = []
    aside.keep = functools.partial(_keep_only_sketches, job)  # type: ignore[method-assign]
    return aside


def _keep_only_sketches(job: Job, data: Any, digest: str = "") -> str:
    is_full_tensor = bool(digest)
    if is_full_tensor:
        return digest
    return job.keep(data)


def _of_variances(trial: WatchedTrial, change: KerasChange, run_count: int) -> Iterator[Json]:
    """Yield a replay that has only the moving variances of the latest recording, if there are any."""
    recorder = Recorder(trial.job.keep, trial.job.scheme)
    for corrected in trial.corrected[:run_count]:
        recorder.add(corrected.after, corrected.before)
    if recorder.tensors:
        yield _replay(change, recorder.finish(), is_partial=True)


def _replay(change: KerasChange, recorded: Json, is_partial: bool) -> Json:
    return {"change": change.value, "is_partial": is_partial, "evidence": {"status": "ok", **recorded}}
