"""Find a mask in a tensor: huge values that stand far above all the others. It is part of the scheme.

Attention scores hold -1e4, -1e9 or the dtype's minimum where a place is shut off. Those values set the tensor's norm,
so the values beside them have to be judged on their own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .scheme import Array

# The smallest mask in common use is -100.
SMALLEST_MASK = 50.0
# A mask is at least this many times the largest value beside it.
MASK_TIMES_REST = 8

# A mask that is added to the scores keeps their spread. Values from this share of its peak count as one level of it.
_LEVEL_SHARE = 0.7
# Masks that are added to each other make several levels.
_MOST_LEVELS = 4


class Beside(NamedTuple):
    values: Array  # with zeros in the place of the mask
    peak: float
    masked: int  # how many values the mask has


def beside_mask(values: Array, peak: float) -> Beside | None:
    """Take the mask out of flat, finite floats whose largest has the size `peak`. Returns None if there is no mask."""
    if peak < SMALLEST_MASK:
        return None

    sizes = np.abs(values)
    found = None
    for _ in range(_MOST_LEVELS):
        is_beside = sizes < _LEVEL_SHARE * peak
        if peak < SMALLEST_MASK or not is_beside.any():
            break

        next_peak = float((sizes * is_beside).max())
        if next_peak * MASK_TIMES_REST <= peak:
            masked = values.size - int(np.count_nonzero(is_beside))
            found = Beside(np.where(is_beside, values, values.dtype.type(0)), next_peak, masked)
        peak = next_peak
    return found or _beside_uneven_mask(values, sizes)


def _beside_uneven_mask(values: Array, sizes: Array) -> Beside | None:
    """A mask that was multiplied by weights has many levels. It still leaves a wide gap above the other values."""
    is_beside = sizes < SMALLEST_MASK
    if not is_beside.any():
        return None

    peak = float((sizes * is_beside).max())
    lowest_of_mask = float(np.where(is_beside, np.inf, sizes).min())
    if peak * MASK_TIMES_REST > lowest_of_mask:
        return None
    masked = values.size - int(np.count_nonzero(is_beside))
    return Beside(np.where(is_beside, values, values.dtype.type(0)), peak, masked)
