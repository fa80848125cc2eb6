"""Record an arm again with one sign for each vector whose sign is free, such as a singular vector.

The judge turns to that recording if the arm's own diverges. So the step is judged as written wherever that is enough.
"""

from __future__ import annotations

import dataclasses
from typing import Callable

from ..shared import names
from ..shared.messages import Recording
from ..shared.traits import Trait
from ..trial import Trial


def with_fixed_signs(trial: Trial, recording: Recording, record: Callable[..., Recording]) -> Recording:
    if Trait.FREE_SIGNS.value not in trial.job.fixture.traits:
        return recording

    from ..tf.signs import SignFixer

    trial.job.report(recording, provisional=True)  # the arm must keep its result whatever becomes of these runs
    case = trial.case
    trial.case = dataclasses.replace(case, steps=min(case.steps, names.JUDGED_STEPS))
    fixer = SignFixer()
    try:
        with fixer.at_work():
            trial.trace_again()
            again = dataclasses.replace(record(trial, sketches_only=True), drift=None)
    except Exception:  # a step may insist on its signs, and is then compared with those
        return recording
    finally:
        trial.case = case
        trial.trace_again()

    if not fixer.has_fixed_some:
        return recording
    return dataclasses.replace(recording, fixed_signs={**vars(again), "status": "ok", "sketches_only": True})
