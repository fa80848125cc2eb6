"""Follow a case with STEPS to its end, from the fixture and from the fixture moved by one unit."""

from __future__ import annotations

import math

import numpy as np

from ..recording.recorder import Recorder, widen
from ..shared import scheme
from ..shared.wire import Json
from ..trial import Trial

_POINTS = 16
# Eager steps are tens of times slower, so on a long run the last-bit change is left to a traced mode.
_MOST_EAGER_STEPS = 1000


def _checkpoints(steps: int) -> list[int]:
    spread = np.concatenate([np.geomspace(1, steps, _POINTS), np.linspace(1, steps, _POINTS)])
    return sorted({int(round(point)) for point in spread})


def _path(trial: Trial, recorder: Recorder, number: int, checkpoints: list[int]) -> list[Json]:
    inputs, points = trial.begin(number, 1), []
    for count in range(1, checkpoints[-1] + 1):
        returned = trial.call(inputs)
        if count in checkpoints:
            floats = {n: widen(v) for n, v in sorted(returned.items()) if v is not None and widen(v).dtype.kind == "f"}
            weights = [widen(trial.runner.read(v)) for _, v in sorted(trial.state.named.items()) if v.trainable]
            followed = [value for value in weights if value.dtype.kind == "f"] or list(floats.values())
            joined = np.concatenate([np.zeros(0, np.float32), *(value.reshape(-1) for value in followed)])
            scalars = {name: float(value) for name, value in floats.items() if value.shape == ()}
            scalars_or_none = {name: value if math.isfinite(value) else None for name, value in scalars.items()}
            points.append({"sketch": recorder.store(scheme.sketch(joined)), "scalars": scalars_or_none})
    return points


def follow(trial: Trial, recorder: Recorder) -> Json:
    steps = _checkpoints(trial.case.steps)
    spared = trial.job.request.get("has_traced_twin") and trial.case.steps > _MOST_EAGER_STEPS
    plain = _path(trial, recorder, 0, steps)
    return {"steps": steps, "plain": plain, "nudged": [] if spared else _path(trial, recorder, 1, steps)}
