"""A script or a notebook as it is. What becomes its step depends on whether it trains."""

from __future__ import annotations

import dataclasses

from ..capture.flat import case as flat
from ..capture.training import case as training
from ..capture.training import search
from ..keras_backends import backend
from ..server.job import Job, Restart
from ..shared.messages import Describe
from .case import Case

_BEYOND_THE_STEP = (
    "only the first training step is compared, from one frozen batch and on the CPU; "
    "that cannot show a change in the input pipeline, in later phases of the script, or in a GPU's kernels"
)


def _only_described() -> None:
    raise AssertionError("a case that was loaded to be described has no step to run")


def _described(job: Job) -> Case:
    """Run the script until it trains or ends. The process is then of no use for running it again."""
    place = search.find_first_step(job)
    return Case(step=_only_described, first_step=place, wrap=not backend.name_in_use())


def load(job: Job) -> Case:
    facts = job.case.facts
    if facts is None:
        case = _described(job)
        if isinstance(job.request.task, Describe):
            return case
        described = dataclasses.replace(job.case, facts=case.facts())
        raise Restart(dataclasses.replace(job.request, case=described))

    if facts.first_step is None:
        return flat.load(job)
    job.note(_BEYOND_THE_STEP)
    return training.load(job, facts.first_step)
