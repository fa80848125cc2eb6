"""Many scripts compare two results themselves, as in `print(np.abs(eager - graph).max())`.

Where the two agree, what they print is pure round-off: 0 in one mode and 2e-7 in another, or True and False. That must
not count as a difference, so two results that agree within round-off are made equal before the script compares them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorflow.python.framework import ops

from ...recording import arrays
from ...recording.recorder import widen

# The share by which two results may differ, by the coarser of their dtypes. The rule's floors are no smaller.
_ROUND_OFF = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2e-5, "complex64": 2e-5}
_ROUND_OFF_IN_64_BITS = 1e-13
_FLOATS = (*_ROUND_OFF, "float64", "complex128")


def _as_floats(value: Any) -> Any:
    """Give a result as an array, or None if it is no float. A Python float that a float32 can hold was one."""
    if type(value) is float:
        with np.errstate(all="ignore"):
            narrow = np.asarray(value, np.float32)
        return narrow if float(narrow) == value else None

    is_array = type(value) is np.ndarray or isinstance(value, (np.generic, ops.EagerTensor))
    if is_array and value.dtype.name in _FLOATS:
        return arrays.as_array(value)
    return None


def distance_within_round_off(a: Any, b: Any) -> float | None:
    """Give the largest difference of two results, or None unless they are floats that agree within round-off."""
    ours = _as_floats(a)
    theirs = None if ours is None else _as_floats(b)
    if theirs is None or ours.shape != theirs.shape or not ours.size:
        return None

    share = max(_ROUND_OFF.get(array.dtype.name, _ROUND_OFF_IN_64_BITS) for array in (ours, theirs))
    with np.errstate(all="ignore"):
        distances = np.abs(widen(ours) - widen(theirs))
        sizes = np.abs(widen(ours))
        if not distances.max() <= 2 * share * sizes.max() < np.inf:  # this is quick, and usually settles it
            return None
        # The typical size stands for the terms of a sum that cancel. The largest would let a mask hide a fault.
        is_round_off = distances <= share * (sizes + np.median(sizes[sizes > 0] if sizes.any() else sizes))
    return float(distances.max()) if is_round_off.all() else None


def richer(a: Any, b: Any) -> Any:
    """Pick the one whose type a result computed from both would have."""
    for kind in (ops.EagerTensor, np.ndarray, np.generic):
        for value in (a, b):
            if isinstance(value, kind):
                return value
    return a
