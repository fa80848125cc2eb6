"""Work out how large a fault the clauses would have missed in one view of a tensor."""

import math

from tfmatrix.judge import clauses
from tfmatrix.judge.verdicts import PartKind
from tfmatrix.judge.views import FEW_VALUES, NudgedView, View

# A fault makes the two sides round apart, even where they now have the same bits. That is noise which a clean pair
# does not show. These give it as a share of what rounding may leave in an update, and of a 16-bit float's eps.
NOISE_SHARE_OF_ROUNDING = 0.2
NOISE_SHARE_OF_16_BIT_EPS = 0.4

# A tensor that moves by less than this share of what `stays` allows adds next to no noise when a fault scales it.
_NEGLIGIBLE_UNREST = 0.5
# A tensor is all noise if a nudge, or the other side, changes it by this share of itself.
_ALL_NOISE_SHARE = 0.7
# An update of up to this many times what rounding may leave in it owes its noise to that rounding.
_BLURRED_TIMES_ROUNDING = 2


def smallest_visible_fault(view: View) -> float:
    """Return the smallest relative fault, spread over the whole view, that one of the clauses would find."""
    threshold = view.tolerance
    if isinstance(view, NudgedView):
        too_large = clauses.gap_that_is_too_large(view) + view.noise  # noise can keep the gap below the fault
        threshold = min(_smallest_that_stays(view), too_large)

    return min(view.relative(threshold), view.terms.limit or math.inf)


def _smallest_that_stays(view: NudgedView) -> float:
    """Cover both a fault that adds a fixed pattern and one that scales the tensor."""
    added = max(clauses.gap_that_stays(view), clauses.STAYS_TIMES_NOISE * _noise_of_a_fault(view))

    # A fault that scales the tensor moves with it under a nudge, and so does not wholly stay.
    unrest = clauses.STAYS_TIMES_NOISE * view.relative(view.own_noise)
    if unrest < _NEGLIGIBLE_UNREST:
        return added

    scaled = _smallest_constant_factor(view)
    if unrest < 1:
        scaled = min(scaled, added / math.sqrt(1 - unrest**2))
    return max(added, scaled)


def _noise_of_a_fault(view: View) -> float:
    if not view.is_float:
        return 0.0

    noise = 0.0
    if view.part.kind is PartKind.UPDATE:
        noise = NOISE_SHARE_OF_ROUNDING * view.part.rounding
    if view.terms.sixteen_bit:
        noise = math.hypot(noise, NOISE_SHARE_OF_16_BIT_EPS * view.terms.sixteen_bit_eps * view.scale)
    return noise


def _smallest_constant_factor(view: NudgedView) -> float:
    rest = view.relative(max(float(view.distances.max()), _noise_of_a_fault(view)))
    stretch = clauses.FACTOR_TIMES_REST * rest
    if view.size < FEW_VALUES or not view.is_float or stretch >= 1:
        return math.inf
    return max(stretch / (1 - stretch), clauses.least_stretch(view)) * view.scale


def is_all_noise(view: View) -> bool:
    """Say whether the true value is zero, as for the gradient of a bias before batch normalisation."""
    if smallest_visible_fault(view) < 1:
        return False
    if view.scale <= _BLURRED_TIMES_ROUNDING * view.part.rounding:  # a true update, of a few last places
        return False
    if isinstance(view, NudgedView):
        return view.relative(max(view.response, view.distance)) >= _ALL_NOISE_SHARE

    # Without nudges, a tiny tensor that has the same bits on both sides cannot be told from one that is all noise.
    return view.distance == 0 or view.relative(view.distance) >= _ALL_NOISE_SHARE
