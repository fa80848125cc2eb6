"""Time a step: its first call, which traces and optimises it, and its later ones."""

from __future__ import annotations

import dataclasses
import time

from ..loaders.case import Case
from ..server.job import Job
from ..shared.messages import MeasureCost, Observation
from ..trial import Trial

_FEWEST_CALLS = 3
_SECONDS_FOR_MORE_CALLS = 0.3


def _with_one_step(case: Case) -> Case:
    return dataclasses.replace(case, steps=1)


def _steady_seconds(trial: Trial) -> float:
    """Each call starts from the fixture. Noise only ever adds time, so the quicker calls are the truer ones."""
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS_FOR_MORE_CALLS
    while len(times) < _FEWEST_CALLS or time.perf_counter() < deadline:
        call = trial.bare_call(trial.begin(0, 1))
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return sorted(times)[len(times) // 4]


def run(job: Job, task: MeasureCost) -> Observation:
    trial = Trial(job, _with_one_step)
    trial.build()

    began = time.perf_counter()
    trial.run(0)
    first_call = time.perf_counter() - began
    return Observation({"first_call": first_call, "step": _steady_seconds(trial)})
