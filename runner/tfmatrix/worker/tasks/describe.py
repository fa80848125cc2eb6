"""Import a case, and report what it has."""

from __future__ import annotations

from ..loaders.case import load_case
from ..server.job import Job
from ..shared.messages import CaseFacts, Describe
from ..tf import randomness, settings


def run(job: Job, task: Describe) -> CaseFacts:
    settings.execute_eagerly()
    settings.apply_axes(job.request.settings)
    if task.functions_eagerly:
        settings.run_functions_eagerly()

    randomness.seed()
    return load_case(job).facts()
