"""Follow a case with STEPS to its end, from the fixture and from the fixture moved by one unit."""

from __future__ import annotations

import math

import numpy as np

from ..recording.recorder import Outputs, Recorder, widen
from ..shared import scheme
from ..shared.messages import Json
from ..shared.scheme import Array
from ..trial import Trial

_POINTS = 16
# Eager steps are tens of times slower, so on a long run the last-bit change is left to a traced mode.
_MOST_EAGER_STEPS = 1000


def _checkpoints(steps: int) -> list[int]:
    """Choose steps that are spread evenly on both a logarithmic and a linear axis."""
    spread = np.concatenate([np.geomspace(1, steps, _POINTS), np.linspace(1, steps, _POINTS)])
    return sorted({int(round(point)) for point in spread})


def _floats(values: Outputs) -> dict[str, Array]:
    found = {}
    for name in sorted(values):
        if values[name] is None:
            continue
        value = widen(values[name])
        if value.dtype.kind == "f":
            found[name] = value
    return found


def _point(trial: Trial, recorder: Recorder, returned: Outputs) -> Json:
    """Sketch the trainable variables, or the outputs of a step that has none, and note outputs such as the loss."""
    outputs = _floats(returned)
    trainable = {name: variable for name, variable in trial.state.named.items() if variable.trainable}
    weights = _floats({name: trial.runner.read(variable) for name, variable in trainable.items()})

    followed = [value.reshape(-1) for value in (weights or outputs).values()]
    joined = np.concatenate([np.zeros(0, np.float32), *followed])

    scalars: dict[str, float | None] = {}
    for name, value in outputs.items():
        if value.shape == ():
            scalars[name] = float(value) if math.isfinite(value) else None
    return {"sketch": recorder.store(scheme.sketch(joined)), "scalars": scalars}


def _path(trial: Trial, recorder: Recorder, nudge: int, checkpoints: list[int]) -> list[Json]:
    inputs = trial.begin(nudge, units=1)
    points = []
    for step in range(1, checkpoints[-1] + 1):
        returned = trial.call(inputs)
        if step in checkpoints:
            points.append(_point(trial, recorder, returned))
    return points


def follow(trial: Trial, recorder: Recorder, has_traced_mode: bool) -> Json:
    """Returns the fields of a stored `Drift`."""
    checkpoints = _checkpoints(trial.case.steps)
    plain = _path(trial, recorder, 0, checkpoints)
    if has_traced_mode and trial.case.steps > _MOST_EAGER_STEPS:
        nudged = []
    else:
        nudged = _path(trial, recorder, 1, checkpoints)
    return {"steps": checkpoints, "plain": plain, "nudged": nudged}
