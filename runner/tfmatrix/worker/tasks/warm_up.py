"""Move the start of a script's step on by one step, before it is frozen.

At the very first step, momentums and biases are zero and a rate may be zero too, which would hide their faults.
"""

from __future__ import annotations

import numpy as np

from ..recording.recorder import widen
from ..shared.scheme import Array
from ..trial import Trial


def _is_finite(value: Array) -> bool:
    widened = widen(value)
    return widened.dtype.kind not in "fc" or bool(np.isfinite(widened).all())


def _counts_outside_its_variables(optimizer: object) -> bool:
    """Keras 2's Nadam counts its steps in Python too, and computes wrongly if the two counts differ."""
    return any(base.__name__ == "Nadam" for base in type(optimizer).__mro__)


def warm_up(trial: Trial) -> None:
    trial.run(0)
    if any(map(_counts_outside_its_variables, trial.inventory.optimizers.values())):
        return

    after = {name: np.array(value) for name, value in trial.variables().values.items()}
    if all(map(_is_finite, after.values())):
        trial.state.frozen = after
        trial.state.take_stock(trial.inventory, trial.runner.read)
