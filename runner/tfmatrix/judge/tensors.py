"""A tensor as the rule sees it: its runs, their sketches, and the precision of its dtype."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfmatrix.store.documents import Summary

Floats = NDArray[np.float64]

FLOAT32_EPS = 2.0**-23
FLOAT16_EPS = 2.0**-10
BFLOAT16_EPS = 2.0**-7
_FLOAT8_EPS = 0.25
_EPS = {
    "float16": FLOAT16_EPS,
    "bfloat16": BFLOAT16_EPS,
    "float32": FLOAT32_EPS,
    "complex64": FLOAT32_EPS,
    "float64": 2.0**-52,
    "complex128": 2.0**-52,
}

# A sum of squares between these two is far from float64's limits.
_SMALLEST_SAFE_SQUARE = 1e-200
_LARGEST_SAFE_SQUARE = 1e200


@dataclass(frozen=True)
class TensorRuns:
    """One tensor of one arm: the unnudged run, then the nudged ones."""

    runs: Sequence[Summary]
    values: Floats  # all the sketches of the arm

    def sketch(self, run: Summary, second: bool = False) -> Floats:
        """Return a run's sketch. With `second`, that is the sketch of its second view, if it has one."""
        span = run.sketch
        if second and run.second:
            span = run.second

        start, end = span or (0, 0)
        return self.values[start:end]

    def stack(self, count: int, second: bool) -> Floats:
        """Return the sketches of the first `count` runs, a row for each, with zeros for NaN and infinity."""
        rows = np.array([self.sketch(run, second) for run in self.runs[:count]])
        for run in self.runs:
            if run.nonfinite:
                return np.nan_to_num(rows, nan=0, posinf=0, neginf=0)
        return rows


def eps_of(dtype: str) -> float:
    """Return the spacing of a dtype's values at 1, or 0 for a dtype that has no round-off."""
    if dtype.startswith("float8"):
        return _FLOAT8_EPS
    return _EPS.get(dtype, 0.0)


def norms(rows: Floats) -> Floats:
    """Return the L2 norms along the last axis, with no overflow or underflow on the way."""
    squares = np.einsum("...i,...i->...", rows, rows)
    largest = squares if rows.ndim == 1 else squares.max(initial=0)
    if _SMALLEST_SAFE_SQUARE < largest < _LARGEST_SAFE_SQUARE:
        return np.sqrt(squares)

    unit = np.abs(rows).max(initial=0)
    if not unit > 0:  # all zeros, or a NaN
        return np.sqrt(squares)

    scaled = rows / unit
    return np.sqrt(np.einsum("...i,...i->...", scaled, scaled)) * unit
