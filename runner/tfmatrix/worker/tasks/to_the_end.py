"""Run a training script to its end with little training, since upgrades also break callbacks and saving."""

from __future__ import annotations

import functools

from ..capture import loop_budget, script, short_fits
from ..loaders.case import say_notes
from ..recording.recorder import Recorder
from ..server.job import Job
from ..shared.messages import Recording, RunToTheEnd
from ..tf import settings

_FITS_WERE_CUT = f"in the run to the script's end, each fit() was cut to {short_fits.BATCHES} batches"


def run(job: Job, task: RunToTheEnd) -> Recording:
    settings.execute_eagerly()
    settings.apply_axes(job.request.settings)
    say_notes(job)

    short_fits.cut_fits(on_cut=functools.partial(job.note, _FITS_WERE_CUT))
    budget = loop_budget.LoopBudget(str(job.folders.work))
    script.run(job)
    if budget.stopped_at:
        job.note(
            f"the script did not get to its end: after {loop_budget.SECONDS:g} s of training, it was stopped at "
            f"{budget.stopped_at}, before step {budget.steps + 1:,}"
        )

    return Recording(**Recorder(job.keep, job.scheme).finish(), extra={"stopped_at": budget.stopped_at})
