"""Record an arm again with its random layers off.

An arm cannot know what it will be compared with, perhaps months later. If a layer draws differently there, the rest
must be judged without that layer. A case's reference() and its SAME pairs know nothing of our draws either.
"""

from __future__ import annotations

import dataclasses
from typing import Callable

from ..shared import names
from ..shared.messages import Json, Recording
from ..trial import Trial


def with_layers_off(trial: Trial, recording: Recording, record: Callable[..., Recording]) -> Recording:
    """Add a recording without the recurrent layers' dropout, and then one without any random layer."""
    everything = [path for path, tally in recording.draws.items() if tally["can_be_off"]]
    recurrent = [path for path in everything if recording.draws[path].get("is_recurrent")]

    choices = []
    if recurrent:
        choices.append(recurrent)
    if everything != recurrent:
        choices.append(everything)

    case = trial.case
    has_own_checks = bool(case.reference or case.same)
    trial.case = dataclasses.replace(case, steps=min(case.steps, names.JUDGED_STEPS))

    further: list[Json] = []
    for paths in choices:
        # Full tensors only serve a row's figures, so they are kept where a row is likely to use the recording.
        sketches_only = paths != recurrent and not has_own_checks
        trial.layers_off = paths
        try:
            again = dataclasses.replace(record(trial, sketches_only=sketches_only), drift=None)
        except Exception:  # a step may insist on its dropout, and is then compared with that on
            break
        further.append({**vars(again), "status": "ok", "layers_off": paths, "sketches_only": sketches_only})

    trial.layers_off = []
    trial.case = case
    return dataclasses.replace(recording, further=further)
