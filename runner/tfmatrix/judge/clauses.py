"""The clauses that tell a fault from round-off. `rule.py` lists them in order, and docs/verdicts.md explains them.

Each clause returns the reason why the tensor diverges, or None if it sees no fault.
"""

import math

import numpy as np

from tfmatrix.judge.tensors import FLOAT32_EPS, Floats, norms
from tfmatrix.judge.views import ABSOLUTE, FEW_VALUES, FULL_NUDGE, NudgedView, View

STAYS_TIMES_NOISE = 8
FLOOR = 5e-5
FLOOR_16_BIT = 2.0**-8
FLOOR_64_BIT = 1e-13
FLOOR_TIMES_EPS = 8

TOO_LARGE_TIMES_RESPONSE = 4

BOUNDARY_SHARE_OF_SCALE = 0.02
BOUNDARY_TIMES_NUDGED = 1000

SPIKE_SHARE_OF_PEAK = 1e-3
SPIKE_TIMES_TYPICAL = 20

FACTOR_TIMES_EPS = 4
FACTOR_TIMES_REST = 4

UNEQUAL_INTEGERS = "integers must be equal"


def stays(view: NudgedView) -> str | None:
    """Find a difference that is much the same under every nudge, whereas round-off would reshuffle."""
    if view.gap > _gap_that_stays(view):
        return "the difference stays when the inputs are nudged"
    return None


def _gap_that_stays(view: NudgedView) -> float:
    return max(STAYS_TIMES_NOISE * view.noise, _floor(view) * view.scale)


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
    return max(FLOOR, FLOOR_TIMES_EPS * view.eps)


def too_large_for_round_off(view: NudgedView) -> str | None:
    """Find a difference that reshuffles, but is larger than what a full nudge does to the steadier side."""
    if view.gap > _gap_that_is_too_large(view):
        return "that is too large for round-off, as when precision is lost"
    return None


def _gap_that_is_too_large(view: NudgedView) -> float:
    if view.terms.nudge != FULL_NUDGE:
        return math.inf
    return max(view.tolerance, TOO_LARGE_TIMES_RESPONSE * view.response)


def only_at_exact_inputs(view: NudgedView) -> str | None:
    """Find a large difference that every nudge removes, as when the sides disagree about a boundary."""
    if view.terms.sixteen_bit:
        return None

    is_large = view.distance > max(view.tolerance, BOUNDARY_SHARE_OF_SCALE * view.scale)
    if not is_large:
        return None

    largest_nudged = float(view.distances[1:].max())
    if view.distance > BOUNDARY_TIMES_NUDGED * largest_nudged:
        return "only at these exact inputs, as at a boundary"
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
    is_large = height > SPIKE_SHARE_OF_PEAK * view.peak + ABSOLUTE
    if not is_large:
        return None

    typical = float(np.median(sizes[0]))
    if height > SPIKE_TIMES_TYPICAL * typical:
        return "a few of its values are far off"
    return None


def constant_factor(view: View) -> str | None:
    """Find a 16-bit tensor that is the other times a constant, far more exactly than round-off could make it so."""
    if not view.is_coarser_than_float32:
        return None

    for a, b in zip(view.a, view.b, strict=True):
        if not _is_rescaled(a, b, view.eps):
            return None
    return "one is the other times a constant"


def _is_rescaled(a: Floats, b: Floats, eps: float) -> bool:
    if a.size < FEW_VALUES or not a.any() or not b.any():
        return False

    length_a = norms(a)
    length_b = norms(b)
    stretch = abs(length_a - length_b) / max(length_a, length_b)
    if not stretch > FACTOR_TIMES_EPS * eps:
        return False

    rest = norms(a / length_a - b / length_b)
    return bool(rest < stretch / FACTOR_TIMES_REST)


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


def smallest_visible_fault(view: View) -> float:
    """Return the smallest relative fault, spread over the whole tensor, that one of the clauses would find."""
    threshold = view.tolerance
    if isinstance(view, NudgedView):
        threshold = min(_gap_that_stays(view), _gap_that_is_too_large(view))

    return min(view.relative(threshold), view.terms.limit or math.inf)
