"""The parts of a tensor that are judged on their own, because the norm of the whole would hide a fault in them.

Each function takes a tensor of two arms and the number of runs to use, and returns None if there is no such part.
"""

from dataclasses import dataclass

import numpy as np

from tfmatrix.judge.tensors import Floats, TensorRuns, eps_of, norms
from tfmatrix.judge.verdicts import PartKind
from tfmatrix.store.documents import is_whole
from tfmatrix.worker.shared import masks
from tfmatrix.worker.shared.scheme import CLIP

# Storing a new weight rounds it, and two right implementations may do that in other places, and several times.
ROUNDING_TIMES_EPS = 4
# A float64 sketch has round-off of its own.
LEAST_ROUNDING = 1e-13

# What looks like a mask may be a true peak, as in a spectrum, which leaves some round-off in the values beside it.
PEAK_ROUND_OFF_TIMES_EPS = 8
MOST_PEAK_ROUND_OFF = 0.01

# Where the values beside a mask were not recorded, they are estimated if the mask is this large, and the estimate is
# believed if it is within these shares of the clipped tensor.
_SMALLEST_ESTIMATED_MASK = 1000
_LEAST_ESTIMATED_SHARE = 1e-6
_MOST_ESTIMATED_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class Part:
    kind: PartKind
    a: Floats  # a sketch for each run
    b: Floats
    peak: float  # the size of its largest value, or more
    rounding: float = 0.0  # the distance that rounding the rest of the tensor may leave in it
    rounding_of_one: float = 0.0  # the same for one value
    clip: float | None = None  # the differences in it are those of the tensors, clipped to this size


def whole(ours: TensorRuns, theirs: TensorRuns, count: int) -> Part:
    a = ours.stack(count, second=False)
    b = theirs.stack(count, second=False)
    return Part(kind=PartKind.WHOLE, a=a, b=b, peak=_peak(ours, theirs))


def second(ours: TensorRuns, theirs: TensorRuns, count: int) -> Part | None:
    """Return the floats clipped, or the low bits of integers, as `scheme.second_view` recorded them."""
    if not (ours.runs[0].second or theirs.runs[0].second):
        return None

    a = ours.stack(count, second=True)
    b = theirs.stack(count, second=True)
    return Part(kind=PartKind.CLIPPED, a=a, b=b, peak=_peak(ours, theirs), clip=CLIP)


def _peak(ours: TensorRuns, theirs: TensorRuns) -> float:
    return max(ours.runs[0].peak, theirs.runs[0].peak)


def _eps(ours: TensorRuns, theirs: TensorRuns) -> float:
    return max(eps_of(ours.runs[0].dtype), eps_of(theirs.runs[0].dtype))


# ---- What the step changed in a variable


def update(ours: TensorRuns, theirs: TensorRuns, count: int, starts: Floats | None) -> Part | None:
    """Return a variable less its start. `starts` has its sketch in each run, for arms that recorded no update."""
    recorded = [run.update for side in (ours, theirs) for run in side.runs[:count] if run.update]
    if recorded:
        a = _recorded_updates(ours, count)
        b = _recorded_updates(theirs, count)
        changed_norm = max(each.changed_norm for each in recorded)
    elif starts is not None:
        after = whole(ours, theirs, count)
        a = after.a - starts[:count]
        b = after.b - starts[:count]
        changed_norm = float(norms(after.a[0]))
    else:
        return None

    share = max(ROUNDING_TIMES_EPS * _eps(ours, theirs), LEAST_ROUNDING)
    return Part(
        kind=PartKind.UPDATE,
        a=a,
        b=b,
        peak=_largest_bucket(a, b),
        rounding=share * changed_norm,
        rounding_of_one=2 * share * _peak(ours, theirs),  # a bucket may hold several values that were rounded apart
    )


def _recorded_updates(side: TensorRuns, count: int) -> Floats:
    """Stack the sketches of the updates. A run that has none left the variable as it was."""
    rows = np.zeros((count, side.sketch(side.runs[0]).size))
    for row, run in zip(rows, side.runs, strict=False):
        if run.update:
            row[:] = side.values[slice(*run.update.sketch)]
    return rows


def _largest_bucket(a: Floats, b: Floats) -> float:
    return float(max(np.abs(a[0]).max(), np.abs(b[0]).max()))


# ---- The values beside a mask


@dataclass(frozen=True)
class _Beside:
    """The values beside the mask in one arm."""

    rows: Floats
    peak: float
    masked: list[int]  # how many values the mask has in each run


def beside_mask(ours: TensorRuns, theirs: TensorRuns, count: int) -> Part | None:
    """Return the values beside a mask, if both arms have the same one in every run."""
    are_floats = eps_of(ours.runs[0].dtype) > 0 and eps_of(theirs.runs[0].dtype) > 0
    if not are_floats or _peak(ours, theirs) < masks.SMALLEST_MASK:
        return None

    our_rest = _beside(ours, count)
    their_rest = _beside(theirs, count)
    if our_rest and their_rest and our_rest.masked == their_rest.masked:
        peak = max(our_rest.peak, their_rest.peak)
        return _beside_part(ours, theirs, our_rest.rows, their_rest.rows, peak, clip=2 * peak)
    return _estimated_beside(ours, theirs, count)


def _beside_part(ours: TensorRuns, theirs: TensorRuns, a: Floats, b: Floats, peak: float, clip: float) -> Part:
    rounding = 0.0
    is_reached_by_nudges = (a != a[0]).any()
    if not is_reached_by_nudges:  # or else that round-off would reshuffle
        rounding = min(PEAK_ROUND_OFF_TIMES_EPS * _eps(ours, theirs) * _peak(ours, theirs), MOST_PEAK_ROUND_OFF)
    return Part(kind=PartKind.BESIDE_MASK, a=a, b=b, peak=peak, rounding=rounding, rounding_of_one=rounding, clip=clip)


def _beside(side: TensorRuns, count: int) -> _Beside | None:
    """Take what the arm recorded. A tensor that is its own sketch needs no record."""
    runs = side.runs[:count]
    recorded = [run.beside for run in runs if run.beside]
    if len(recorded) == count:
        rows = np.array([side.values[slice(*each.sketch)] for each in recorded])
        return _Beside(rows, recorded[0].peak, [each.masked for each in recorded])
    if not is_whole(runs[0]):
        return None

    found = []
    for run, values in zip(runs, side.stack(count, second=False), strict=True):
        beside = masks.beside_mask(values, run.peak)
        if beside is None:
            return None
        found.append(beside)
    return _Beside(np.array([each.values for each in found]), found[0].peak, [each.masked for each in found])


def _estimated_beside(ours: TensorRuns, theirs: TensorRuns, count: int) -> Part | None:
    """Work the mask out of a plain and a clipped sketch, which is all that scheme 1 has.

    Sketches are linear, and the two differ only in the mask's size. So their difference is a sketch of the mask alone.
    """
    plain = whole(ours, theirs, count)
    clipped = second(ours, theirs, count)
    if clipped is None or plain.peak < _SMALLEST_ESTIMATED_MASK:
        return None

    clipped_mask = (plain.a - clipped.a) * (CLIP / (plain.peak - CLIP))
    a = clipped.a - clipped_mask
    b = clipped.b - clipped_mask
    if not _LEAST_ESTIMATED_SHARE < norms(a[0]) / norms(clipped.a[0]) < _MOST_ESTIMATED_SHARE:
        return None
    return _beside_part(ours, theirs, a, b, peak=_largest_bucket(a, b), clip=CLIP)
