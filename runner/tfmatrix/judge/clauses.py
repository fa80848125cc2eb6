"""The clauses that tell a fault from round-off. `rule.py` lists them in order, and docs/verdicts.md explains them.

Each clause returns the reason why the tensor diverges, or None if it sees no fault.
"""

import math

import numpy as np

from tfmatrix.judge.tensors import FLOAT32_EPS, Floats, norms
from tfmatrix.judge.verdicts import PartKind
from tfmatrix.judge.views import ABSOLUTE, FEW_VALUES, FULL_NUDGE, UNNUDGED_16_BIT_TOLERANCE, NudgedView, View

STAYS_TIMES_NOISE = 8
FLOOR = 5e-5
FLOOR_16_BIT = 2.0**-8
FLOOR_64_BIT = 1e-13
# An update is scaled by one minus a decay, which keeps few digits: in float32, 1 - 0.9999 is off by 1.7e-4.
FLOOR_OF_UPDATE = 2.5e-4
FLOOR_TIMES_EPS = 8

TOO_LARGE_TIMES_RESPONSE = 4
TOO_LARGE_TIMES_16_BIT_EPS = 8

BOUNDARY_SHARE_OF_SCALE = 0.02
# Adam follows only the sign of a gradient at first, so one lucky ReLU flip can change its update by a tenth.
BOUNDARY_SHARE_OF_UPDATE = 0.3
BOUNDARY_TIMES_NUDGED = 1000

SPIKE_SHARE_OF_PEAK = 1e-3
SPIKE_TIMES_TYPICAL = 20

LEAST_STRETCH = 2.0**-8
FACTOR_TIMES_EPS = 4
FACTOR_TIMES_REST = 4

AT_EXACT_INPUTS = "only at these exact inputs, as at a boundary"
UNEQUAL_INTEGERS = "integers must be equal"


def stays(view: NudgedView) -> str | None:
    """Find a difference that is much the same under every nudge, whereas round-off would reshuffle."""
    if view.gap > gap_that_stays(view):
        return "the difference stays when the inputs are nudged"
    return None


def gap_that_stays(view: NudgedView) -> float:
    return max(STAYS_TIMES_NOISE * view.noise, _floor(view) * view.scale, view.allowance)


def _floor(view: View) -> float:
    """Return the relative gap up to which a difference does not count, even though it stays.

    A nudge does not change constants, such as a position table, so their round-off is the same in every run.
    """
    if not view.is_float:
        return 0.0
    if view.terms.sixteen_bit:
        return max(FLOOR_16_BIT, FLOOR_TIMES_EPS * view.eps)
    if view.eps < FLOAT32_EPS:
        return FLOOR_64_BIT
    if view.part.kind is PartKind.UPDATE:
        return max(FLOOR_OF_UPDATE, FLOOR_TIMES_EPS * view.eps)
    return max(FLOOR, FLOOR_TIMES_EPS * view.eps)


def too_large_for_round_off(view: NudgedView) -> str | None:
    """Find a difference that reshuffles, but is larger than what a full nudge does to the steadier side."""
    if view.gap > gap_that_is_too_large(view):
        return "that is too large for round-off, as when precision is lost"
    return None


def gap_that_is_too_large(view: NudgedView) -> float:
    if view.terms.nudge < FULL_NUDGE:
        return math.inf

    least = view.tolerance
    if view.terms.sixteen_bit and view.is_float:  # its float32 tensors are no more precise than the others
        least += TOO_LARGE_TIMES_16_BIT_EPS * view.terms.sixteen_bit_eps * view.scale
    return max(least, TOO_LARGE_TIMES_RESPONSE * view.response)


def only_at_exact_inputs(view: NudgedView) -> str | None:
    """Find a large difference that every nudge removes, as when the sides disagree about a boundary."""
    if view.terms.sixteen_bit:
        return None

    if view.part.kind is PartKind.UPDATE:
        # A whole update may be within the tolerance. But a few values that are all noise may agree by luck.
        least = view.allowance if view.size >= FEW_VALUES else view.tolerance
        least = max(least, BOUNDARY_SHARE_OF_UPDATE * view.scale)
    else:
        least = max(view.tolerance, BOUNDARY_SHARE_OF_SCALE * view.scale)
    if view.distance <= least:
        return None

    largest_nudged = float(view.distances[1:].max())
    if view.distance > BOUNDARY_TIMES_NUDGED * largest_nudged:
        return AT_EXACT_INPUTS
    return None


def spike_that_stays(view: NudgedView) -> str | None:
    """Find a spike in a difference that stays, though the difference as a whole is under the floor."""
    if view.gap > STAYS_TIMES_NOISE * view.noise:
        return spike(view)
    return None


def spike(view: View) -> str | None:
    """Find a few values that are far off in every run, among so many right ones that the norm hides them."""
    if not view.is_float or view.is_coarser_than_float32 or view.terms.sixteen_bit:
        return None

    buckets = view.a.shape[1]
    if view.size <= buckets:
        return None

    sizes = np.abs(view.differences)
    height = float(sizes.min(axis=0).max())
    is_large = height > SPIKE_SHARE_OF_PEAK * view.part.peak + _round_off_of_one_value(view)
    if not is_large:
        return None

    typical = float(np.median(sizes[0]))
    if height > SPIKE_TIMES_TYPICAL * typical:
        return "a few of its values are far off"
    return None


def _round_off_of_one_value(view: View) -> float:
    if view.part.kind is PartKind.UPDATE and isinstance(view, NudgedView):  # a whole update may be under ABSOLUTE
        return view.part.rounding_of_one
    return ABSOLUTE + view.part.rounding_of_one


def constant_factor(view: View) -> str | None:
    """Find a tensor that is the other times a constant, far more exactly than round-off could make it so.

    Such a difference moves with the tensor under a nudge. In a noisy step, such as a 16-bit one, it does not stay.
    """
    if not view.is_float or view.size < FEW_VALUES:
        return None
    if view.distances.min() <= view.allowance:
        return None

    stretches = []
    for a, b in zip(view.a, view.b, strict=True):
        stretch = _stretch(a, b)
        if not abs(stretch) > least_stretch(view):
            return None
        stretches.append(stretch)

    # Round-off in a factor that all values share, such as the error on a batch of one, is another in each run.
    if max(stretches) - min(stretches) < min(map(abs, stretches)) / FACTOR_TIMES_REST:
        return "one is the other times a constant"
    return None


def least_stretch(view: View) -> float:
    """Return how far from 1 a constant factor must be to count."""
    if view.is_coarser_than_float32:
        return FACTOR_TIMES_EPS * view.eps
    if isinstance(view, NudgedView):
        return LEAST_STRETCH

    # One run cannot show that a factor is constant, so the tolerance decides. But an update is far under that.
    if view.part.kind is PartKind.UPDATE:
        return UNNUDGED_16_BIT_TOLERANCE
    return math.inf


def _stretch(a: Floats, b: Floats) -> float:
    """Return the share by which `a` is longer than `b`, or 0 if they do not lie on one line. For opposites it is 2."""
    if not a.any() or not b.any():
        return 0.0

    length_a = float(norms(a))
    length_b = float(norms(b))
    if (a / length_a) @ (b / length_b) < 0:
        length_b = -length_b

    stretch = (length_a - length_b) / max(length_a, abs(length_b))
    rest = norms(a / length_a - b / length_b)
    if rest < abs(stretch) / FACTOR_TIMES_REST:
        return stretch
    return 0.0


def past_the_tolerance(view: View) -> str | None:
    """Find floats that differ by more than the tolerance, which is all there is to go by without nudges."""
    if view.is_float and view.distance > view.tolerance:
        return "that is past the tolerance"
    return None


def unequal_integers(view: View) -> str | None:
    """Find integers that differ, where no nudge can show that round-off is the cause."""
    if not view.is_float and view.distance > 0:
        return UNEQUAL_INTEGERS
    return None


def past_the_limit(view: View) -> str | None:
    """Find a difference that is larger than the case allows, be it round-off or not."""
    limit = view.terms.limit
    if limit is not None and view.distance > limit * view.scale:
        return f"that is past the case's limit of {limit:g}"
    return None
