"""A second look at a numpy case, which finds `free` or `held` in the variable STUB_PINS and plays the pins itself.

The case's FLIPPED says how many of its 10,000 decisions went another way.
"""

import dataclasses
import os

from ..trial import Trial
from . import arm


class PinnedTrial(Trial):
    def run(self, nudge, units=None):
        os.environ["STUB_PINS"] = "held" if "STUB_PINS" in os.environ else "free"
        return super().run(nudge, units)


def run(job, task):
    trial = PinnedTrial(job)
    trial.build()
    recording = arm.record(trial, arm.runs_for(job.fixture))

    if task.decisions:
        assert job.blob(task.decisions).read_bytes().startswith(b"decided")
    decisions = task.decisions or job.keep(f"decided by {os.environ['STUB_TENSORFLOW']}".encode())

    flipped = trial.case.namespace.get("FLIPPED", 0)
    site = {"kind": "relu", "layer": "dense", "decisions": 10_000, "flipped": flipped, "flipped_by_nudge": 5}
    return dataclasses.replace(recording, pinning={"decisions": decisions, "sites": [site]})
