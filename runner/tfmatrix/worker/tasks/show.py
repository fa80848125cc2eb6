"""Run the step twice on the fixture, and hand back some of its tensors in full. A bug report's script asks for this."""

from __future__ import annotations

import dataclasses

from ..recording import arrays
from ..recording.recorder import Outputs
from ..server.job import Job
from ..shared import names
from ..shared.messages import Json, Observation, ShowTensors
from ..trial import Trial


def stored(job: Job, outputs: Outputs, wanted: list[str]) -> Json:
    found: Json = {}
    for name in wanted:
        if name in outputs:
            value = outputs[name]
            found[name] = None if value is None else dataclasses.asdict(arrays.save(job, value))
    return found


def _one_run(trial: Trial, wanted: list[str]) -> Json:
    outputs = trial.run(0)
    for path, value in trial.variables().values.items():
        outputs[names.of_variable(path)] = value
    return stored(trial.job, outputs, wanted)


def run(job: Job, task: ShowTensors) -> Observation:
    trial = Trial(job)
    trial.build()
    trial.layers_off = task.layers_off
    return Observation({"runs": [_one_run(trial, task.names), _one_run(trial, task.names)]})
