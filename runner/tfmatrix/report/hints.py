"""Hints for the differences that the rule is known to mistake for faults."""

from tfmatrix.judge.comparison import Comparison
from tfmatrix.report.phrases import listed

_TINY_ABSOLUTE_DIFFERENCE = 1e-6
_SMALL_RELATIVE_DIFFERENCE = 0.01
_NO_RESPONSE = 1e-9


def hint(comparison: Comparison) -> str:
    """Points out the differences that the rule is known to mistake for faults."""
    worst = comparison.failing[0]
    elementwise = comparison.figures.get(worst.name)
    if elementwise and elementwise.signs_only:
        return "The two are equal up to sign, which is innocent only where the sign is free, as for singular vectors."
    if worst.difference is None or not worst.distance:
        return ""

    absolute_difference = elementwise.largest if elementwise else worst.distance
    if absolute_difference < _TINY_ABSOLUTE_DIFFERENCE:
        return "The absolute difference is under 1e-6, which may be round-off in a value that cancels."

    is_small = worst.difference < _SMALL_RELATIVE_DIFFERENCE
    ignores_nudges = worst.response is not None and worst.response < _NO_RESPONSE
    if is_small and ignores_nudges:
        return "No nudge reaches this output, so round-off in a long sum would stay too."
    if is_small and comparison.still_inputs:
        still = listed(comparison.still_inputs)
        return f"No nudge moves the round values of {still}, so round-off from them would stay too."
    return ""
