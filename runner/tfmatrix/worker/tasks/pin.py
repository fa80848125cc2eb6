"""Run an arm with its ReLU and max-pool decisions pinned to those of another arm."""

from __future__ import annotations

import dataclasses
import json

from ..server.job import Job
from ..shared import text_arrays
from ..shared.messages import Pin, Recording
from . import arm
from .tapped import TappedTrial, one_run, sketched


def run(job: Job, task: Pin) -> Recording:
    decisions = json.loads(job.blob(task.decisions).read_text())
    pins = {site: text_arrays.unpack(packed) for site, packed in decisions.items()}
    trial = TappedTrial(job, pins=pins)
    trial.build()
    recording = arm.record(trial, arm.runs_for(job.fixture))

    # The control is the same graph with pins that hold nothing, since their mere presence can stop a fusion.
    trial.free_pins()
    free = {name: sketched(value) for name, value in one_run(trial, task.names).items()}

    unpinned = sorted(pins.keys() - trial.taps.choices.keys())
    return dataclasses.replace(recording, extra={"free": free, "unpinned": unpinned})
