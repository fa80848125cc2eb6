"""Import a case, and report what it has."""

from __future__ import annotations

import dataclasses

from ..loaders.case import load_case
from ..server.failure import is_full_disk
from ..server.job import Job
from ..shared.messages import CaseFacts, Describe, RunAgain
from ..tf import randomness, settings


def run(job: Job, task: Describe) -> CaseFacts | RunAgain:
    settings.execute_eagerly()
    settings.apply_axes(job.request.settings)
    if task.functions_eagerly:
        settings.run_functions_eagerly()

    randomness.seed()
    try:
        return load_case(job).facts()
    except Exception as error:
        if task.functions_eagerly or is_full_disk(error):
            raise
        # A case with `WRAP = False` may call a tf.function as it is imported, and that may work in eager mode alone.
        return RunAgain(dataclasses.replace(job.request, task=Describe(functions_eagerly=True)))
