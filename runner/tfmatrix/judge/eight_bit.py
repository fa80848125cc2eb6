"""The leniency for 8-bit integers: a value within round-off of a whole number may land on either side of it."""

import numpy as np

from tfmatrix.judge.tensors import TensorRuns, norms
from tfmatrix.store.documents import is_whole, size_of

DTYPES = ("int8", "uint8")
SHARE_OFF_BY_ONE = 0.05

# A sketch only estimates a sum of squares, so two estimates of the same sum may differ by this much.
SKETCH_ERROR_FACTOR = 1.4
SKETCH_ERROR_COUNT = 6


def is_off_by_one(a: TensorRuns, b: TensorRuns) -> bool:
    """Say whether the unnudged runs differ in only a few places, and there only by one."""
    first = a.runs[0]
    other = b.runs[0]
    difference = a.sketch(first) - b.sketch(other)
    too_many = SHARE_OFF_BY_ONE * size_of(first)

    if is_whole(first):
        return bool(np.abs(difference).max() <= 1 and np.count_nonzero(difference) < too_many)

    squares = float(difference @ difference)
    if first.dtype != other.dtype:  # then one side may have no parities
        return squares < too_many

    # The second view holds each value's parity. If every difference is one, their squares add up to the count of
    # changed parities.
    parity_difference = a.sketch(first, second=True) - b.sketch(other, second=True)
    changed_parities = float(norms(parity_difference)) ** 2
    most_squares = SKETCH_ERROR_FACTOR * changed_parities
    if changed_parities:
        most_squares += SKETCH_ERROR_COUNT

    are_few = min(squares, changed_parities) < too_many
    return are_few and squares <= most_squares
