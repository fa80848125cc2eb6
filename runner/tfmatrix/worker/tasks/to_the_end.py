"""Run a training script to its end with little training, since upgrades also break callbacks and saving."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ..capture import loop_budget, script, short_fits
from ..capture.quiet_failures import QuietFailures
from ..capture.training import later_steps
from ..keras_backends import backend
from ..loaders.case import load_case, say_notes
from ..recording.recorder import Recorder
from ..server.job import Job
from ..shared.messages import Recording, RunToTheEnd
from ..tf import settings

_FITS_WERE_CUT = f"in the run to the script's end, each fit() was cut to {short_fits.BATCHES} batches"


def _note_what_else_changes_weights(job: Job, budget: loop_budget.LoopBudget) -> None:
    place = job.case.facts and job.case.facts.first_step
    if not place:
        return

    for deed, sites in (("trains", budget.sites), ("writes to weights", budget.writing_sites)):
        others = [site for site in sites if not later_steps.is_captured(site, place, str(job.folders.work))]
        if others:
            job.note(f"only the step at {place.site} is compared, but the script also {deed} at {_first_few(others)}")


def _first_few(places: Iterable[str]) -> str:
    return ", ".join(list(places)[:3])


def run(job: Job, task: RunToTheEnd) -> Recording:
    settings.execute_eagerly()
    settings.apply_axes(job.request.settings)
    say_notes(job)
    backend.keep_whole_tracebacks()
    if backend.name_in_use() and job.case.facts is None:
        load_case(job)  # which raises the reason why it has no step here

    short_fits.cut_fits(on_cut=functools.partial(job.note, _FITS_WERE_CUT))
    budget = loop_budget.LoopBudget(str(job.folders.work))
    quiet_failures = QuietFailures(job)
    script.run(job)

    _note_what_else_changes_weights(job, budget)
    if quiet_failures.unreached_saves:
        job.note(f"the run did not reach the saving at {_first_few(quiet_failures.unreached_saves)}, which may break")
    if budget.stopped_at:
        job.note(
            f"the script did not get to its end: after {loop_budget.SECONDS:g} s of training, it was stopped at "
            f"{budget.stopped_at}, before step {budget.steps + 1:,}"
        )

    extra = {"stopped_at": budget.stopped_at, "quiet_failures": quiet_failures.found}
    return Recording(**Recorder(job.keep, job.scheme).finish(), extra=extra)
