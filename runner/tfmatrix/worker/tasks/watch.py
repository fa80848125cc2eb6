"""Run a step, and report each layer's output."""

from __future__ import annotations

import dataclasses
import hashlib

from ..keras_backends import backend
from ..recording import arrays
from ..recording.recorder import widen
from ..server.job import Job
from ..shared.messages import Recording, Watch
from . import arm
from .tapped import BackendTappedTrial, TappedTrial, sketched


def run(job: Job, task: Watch) -> Recording:
    trial: TappedTrial | BackendTappedTrial
    if backend.name_in_use():
        trial = BackendTappedTrial(job, returns_layers=task.is_judged)
    else:
        trial = TappedTrial(job, sparing=task.sparing, returns_layers=task.is_judged)
    trial.build()
    if task.without_draws:
        trial.run(0)
        trial.layers_off = [path for path, tally in trial.tallies.items() if tally["can_be_off"]]

    if task.is_judged:
        recording = arm.record(trial, arm.runs_for(job.fixture), sketches_only=True)
        return dataclasses.replace(recording, extra={"layers": {site: {} for site in trial.taps.outputs}})

    recording = arm.record(trial, arm.UNNUDGED_RUNS)
    layers = {}
    for site, value in zip(trial.taps.outputs, trial.seen):
        digest = hashlib.sha256(arrays.raw(widen(value))).hexdigest()
        layers[site] = {"digest": digest, "sketch": sketched(value)}

    return dataclasses.replace(recording, extra={"layers": layers})
