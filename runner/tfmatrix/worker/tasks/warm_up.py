"""Move the start of a script's step on by one step or a few, before it is frozen.

At the very first step, momentums and biases are zero and a rate may be zero too, which would hide their faults.
"""

from __future__ import annotations

import numpy as np

from ..recording.recorder import widen
from ..shared.scheme import Array
from ..trial import Trial

_MOST_STEPS = 32


def _is_finite(value: Array) -> bool:
    widened = widen(value)
    return widened.dtype.kind not in "fc" or bool(np.isfinite(widened).all())


def _counts_outside_its_variables(optimizer: object) -> bool:
    """Keras 2's Nadam counts its steps in Python too, and computes wrongly if the two counts differ."""
    return any(base.__name__ == "Nadam" for base in type(optimizer).__mro__)


def _move_start_on(trial: Trial) -> bool:
    """Have the next runs start where the last one ended, unless that has overflowed."""
    after = {name: np.array(value) for name, value in trial.variables().values.items()}
    if not all(map(_is_finite, after.values())):
        return False
    trial.state.frozen = after
    trial.state.take_stock(trial.inventory, trial.runner.read)
    return True


def _has_only_prepared(trial: Trial) -> bool:
    """Say whether the last run changed variables but no weight, as in adding up gradients or lowering a loss scale."""
    changed = trial.variables().changed
    return bool(changed) and not any(trial.state.named[name].trainable for name in changed)


def warm_up(trial: Trial) -> None:
    trial.run(0)
    if any(map(_counts_outside_its_variables, trial.inventory.optimizers.values())):
        return

    for _ in range(_MOST_STEPS):
        if not _move_start_on(trial):
            return
        trial.run(0)
        if not _has_only_prepared(trial):
            return
