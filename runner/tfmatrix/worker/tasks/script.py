"""Run a flat script as written: in a new interpreter, unseeded, once in each of two processes."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ..loaders.case import load_case
from ..recording import arrays
from ..recording.recorder import Outputs, Recorder
from ..server.job import Job
from ..shared import names
from ..shared.messages import ArraySpec, Recording, RunAgain, RunScript

_NEED_NO_TENSORFLOW = (np.ndarray, np.generic, int, float, complex, str, bytes)


def _as_outputs(returned: dict[str, Any]) -> Outputs:
    # These import TensorFlow, which the script itself must be the first to do.
    from ..tf import outputs, variables

    found: Outputs = {names.EXIT_STATUS: np.zeros((), np.int64)}
    for name, leaf in outputs.flatten(returned, variables.Inventory({})).items():
        if leaf is None:
            found[name] = None
        elif isinstance(leaf, _NEED_NO_TENSORFLOW):
            found[name] = arrays.as_array(leaf)
        else:
            found[name] = arrays.as_array(outputs.as_tensor(name, leaf))
    return found


def run(job: Job, task: RunScript) -> Recording | RunAgain:
    this_run = _as_outputs(load_case(job).step())

    if task.first_run is None:
        saved: dict[str, ArraySpec | None] = {}
        for name, value in this_run.items():
            saved[name] = None if value is None else arrays.save(job, value)
        return RunAgain(dataclasses.replace(job.request, task=RunScript(first_run=saved)))

    first_run: Outputs = {}
    for name, stored in task.first_run.items():
        first_run[name] = None if stored is None else arrays.load(job, stored)

    recorder = Recorder(job.keep, job.scheme)
    recorder.add(first_run)
    recorder.add(this_run)
    if this_run.keys() != {names.EXIT_STATUS}:
        job.note("a script gets the weaker check: its inputs cannot be nudged, so the tolerance decides")
    return Recording(**recorder.finish())
