"""Run a script up to its first training step, and make a case of that step."""

from __future__ import annotations

from ...loaders.case import Case
from ...server.failure import CaseError
from ...server.job import Job
from ...shared.messages import StepPlace


def load(job: Job, place: StepPlace) -> Case:
    raise CaseError("the script's training step cannot be captured; write it as a case")
