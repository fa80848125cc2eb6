"""See whether round-off could change what an op picks: the largest or the smallest of some floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..shared import masks
from ..shared.scheme import Array

_PICKS_OF_LARGEST = {"ArgMax", "Max", "TopKV2"}
# These pick only for their gradient, and most steps use them for something else, such as a softmax.
_REDUCTIONS = {"Max", "Min"}
PICKS = {"ArgMin", *_PICKS_OF_LARGEST, *_REDUCTIONS}

# Two values tie if they are closer than this share of the largest in their row, which is a few times float32's eps.
_TIE_SHARE_OF_PEAK = 5e-7


def has_ties(op: str, candidates: Any, axes_or_count: Any) -> bool:
    values = np.asarray(candidates)
    if values.dtype.name not in ("float32", "float64") or values.size < 2:
        return False

    values = _without_masks(values)
    if op in _PICKS_OF_LARGEST:
        values = -values

    if op == "TopKV2":
        rows = values
        count = int(axes_or_count)
    else:
        axes = {axis % values.ndim for axis in np.ravel(axes_or_count).tolist()}
        rows = _as_rows(values, sorted(axes))
        count = 1

    best = np.sort(rows, axis=-1)[..., : count + 1]
    gaps = np.diff(best, axis=-1)
    peaks = np.abs(np.nan_to_num(rows)).max(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        ties = gaps <= _TIE_SHARE_OF_PEAK * peaks

    ties &= best[..., 1:] != 0  # zeros, as from a ReLU, are the same whatever the round-off
    if op in _REDUCTIONS:
        ties &= gaps != 0
    return bool(ties.any())


def _without_masks(values: Array) -> Array:
    """Put NaN, which sorts last and ties with nothing, in the place of a mask and of infinity."""
    is_kept = np.isfinite(values)
    finite = np.where(is_kept, values, 0)
    beside = masks.beside_mask(finite.reshape(-1), float(np.abs(finite).max()))
    if beside:
        is_kept &= np.abs(finite) <= beside.peak
    return np.where(is_kept, values, np.nan)


def _as_rows(values: Array, axes: list[int]) -> Array:
    """Make a row of each set of values from which one is picked."""
    kept_count = values.ndim - len(axes)
    moved = np.moveaxis(values, axes, range(kept_count, values.ndim))
    return moved.reshape(*moved.shape[:kept_count], -1)
