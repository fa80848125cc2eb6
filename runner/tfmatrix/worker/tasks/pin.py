"""Take the second look: run an arm again, with its ReLU and max-pool decisions pinned.

The runs are those of an arm, but in the first one the pins hold nothing. That is the control, which shows whether their
mere presence changes what the step computes.
"""

from __future__ import annotations

import dataclasses
import json

from ..loaders.case import Case
from ..recording.recorder import Outputs
from ..server.failure import Unsupported
from ..server.job import Job
from ..shared import names, text_arrays
from ..shared.messages import Json, Pin, Recording
from ..shared.scheme import Array
from ..tf.pins import Count, Pins, Site
from ..trial import Trial
from . import arm


def _judged_steps_only(case: Case) -> Case:
    return dataclasses.replace(case, steps=min(case.steps, names.JUDGED_STEPS))


class PinnedTrial(Trial):
    def __init__(self, job: Job, given: dict[Site, Array] | None) -> None:
        self.pins = Pins(given)
        self.counts: list[dict[Site, Count]] = []  # for each run
        self._control: Outputs = {}
        super().__init__(job, _judged_steps_only)

    def begin(self, nudge: int, units: int) -> dict[str, Array]:
        self.pins.begin(self.inventory.layers, holds=bool(self.counts))
        return super().begin(nudge, units)

    def run(self, nudge: int, units: int | None = None) -> Outputs:
        follows_control = len(self.counts) == 1 and nudge == 0
        if follows_control and not any(count.flipped for count in self.counts[0].values()):
            self.counts.append(self.counts[0])  # the pins would hold nothing again
            return self._control

        outputs = super().run(nudge, units)
        counts = self.pins.end()
        _check_fit(counts, self.pins.values or {})

        self._control = {} if self.counts else outputs
        self.counts.append(counts)
        return outputs


def _check_fit(counts: dict[Site, Count], pins: dict[Site, Array]) -> None:
    if not pins:
        raise Unsupported("the step has no ReLU or max-pool decision within reach")

    for site in [*pins, *counts]:
        here = counts[site].decisions if site in counts else 0
        there = pins[site].size if site in pins else 0
        if here != there:
            place = site.layer or "the step's own code"
            raise Unsupported(f"{place} takes {here:,} decisions within reach on one side and {there:,} on another")


def _decisions_of(trial: PinnedTrial) -> list[Json]:
    """Write down the decisions that a trial took, and how many of them a nudge flips."""
    sites = []
    for site, pins in (trial.pins.values or {}).items():
        flipped_by_nudge = max(counts[site].flipped for counts in trial.counts)
        sites.append({**site._asdict(), "flipped_by_nudge": flipped_by_nudge, "pins": text_arrays.pack(pins)})
    return sites


def _site_of(stored: Json) -> Site:
    return Site(stored["kind"], stored["layer"])


def run(job: Job, task: Pin) -> Recording:
    decisions: list[Json] = []
    given = None
    if task.decisions:
        decisions = json.loads(job.blob(task.decisions).read_text())
        given = {_site_of(stored): text_arrays.unpack(stored["pins"]) for stored in decisions}

    trial = PinnedTrial(job, given)
    trial.build()
    recording = arm.record(trial, arm.runs_for(job.fixture), sketches_only=True)

    digest = task.decisions
    if not digest:
        decisions = _decisions_of(trial)
        digest = job.keep(json.dumps(decisions).encode())

    sites = []
    for stored in decisions:
        site = _site_of(stored)
        count = trial.counts[0][site]
        sites.append({**site._asdict(), **count._asdict(), "flipped_by_nudge": stored["flipped_by_nudge"]})

    pinning = {"decisions": digest, "sites": sites, "has_missed_some": trial.pins.interception.has_missed_some}
    return dataclasses.replace(recording, drift=None, pinning=pinning)
