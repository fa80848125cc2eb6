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


def _lower_quartile(times: list[float]) -> float:
    """Noise only ever adds time, so the quicker calls are the truer ones."""
    return sorted(times)[len(times) // 4]


def _later_calls(trial: Trial) -> list[float]:
    """Each starts from the fixture."""
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS_FOR_MORE_CALLS
    while len(times) < _FEWEST_CALLS or time.perf_counter() < deadline:
        call = trial.bare_call(trial.begin(0, 1))
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return times


def run(job: Job, task: MeasureCost) -> Observation:
    trial = Trial(job, _with_one_step)
    trial.build()

    began = time.perf_counter()
    trial.run(0)
    first_call = time.perf_counter() - began

    times = _later_calls(trial)
    middle = len(times) // 2
    halves = [_lower_quartile(times[:middle]), _lower_quartile(times[middle:])]
    return Observation({"first_call": first_call, "step": _lower_quartile(times), "halves": halves})
