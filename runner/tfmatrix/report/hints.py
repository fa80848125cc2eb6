"""Hints for the differences that the rule is known to mistake for faults. Each needs evidence for its cause."""

from tfmatrix.judge import allowances, clauses
from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.verdicts import Finding, PartKind
from tfmatrix.report.phrases import listed
from tfmatrix.worker.shared import names
from tfmatrix.worker.shared.traits import Trait

_TINY_ABSOLUTE_DIFFERENCE = 1e-6
_LOSS_NEAR_ZERO = 1e-3
_SMALL_RELATIVE_DIFFERENCE = 0.01
_NO_RESPONSE = 1e-9
_COSINE_OF_OPPOSITES = -0.999


def hint(comparison: Comparison) -> str:
    """Names an innocent cause of the worst tensor's difference. It is empty if the evidence points to none."""
    worst = comparison.failing[0]
    if worst.difference is None or not worst.distance:
        return ""

    for find in (_free_signs, _ties, _confident_loss, _long_sum, _solve_on_round_values):
        text = find(worst, comparison)
        if text:
            return text
    return ""


def _free_signs(worst: Finding, comparison: Comparison) -> str | None:
    elementwise = comparison.figures.get(worst.name)
    if elementwise is None or not elementwise.signs_only or worst.part is PartKind.UPDATE:
        return None

    if comparison.were_signs_tried:
        return None
    if comparison.step.traits is None:  # then only a mix of signs tells it from a plain wrong sign
        if (elementwise.cosine or 0) > _COSINE_OF_OPPOSITES:
            return "The two are equal up to sign, which is innocent only where that is free, as for singular vectors."
    elif Trait.FREE_SIGNS in comparison.step.traits:
        return "The two are equal up to sign, and the step finds vectors, such as singular ones, whose sign is free."
    return None


def _ties(worst: Finding, comparison: Comparison) -> str | None:
    if not comparison.step.has(Trait.TIES):
        return None

    could_not_be_nudged = worst.gap is None
    if worst.why == clauses.AT_EXACT_INPUTS or could_not_be_nudged:
        return "The step picks the best of values that tie, and round-off may break such ties either way."
    return None


def _confident_loss(worst: Finding, comparison: Comparison) -> str | None:
    if comparison.step.lacks(Trait.LOGARITHM) or names.is_variable(worst.name):
        return None

    elementwise = comparison.figures.get(worst.name)
    absolute_difference = elementwise.largest if elementwise else worst.distance
    if absolute_difference < _TINY_ABSOLUTE_DIFFERENCE and any(map(_is_loss_near_zero, comparison.findings)):
        return "The absolute difference is under 1e-6, which may be round-off in a loss that is so near zero."
    return None


def _is_loss_near_zero(finding: Finding) -> bool:
    return "loss" in finding.name.lower() and 0 < finding.scale < _LOSS_NEAR_ZERO


def _long_sum(worst: Finding, comparison: Comparison) -> str | None:
    step = comparison.step
    could_be_a_sum = step.traits is None or (worst.difference or 0) <= allowances.error_of_sum(step.longest_sum)
    ignores_nudges = worst.response is not None and worst.response < _NO_RESPONSE
    if could_be_a_sum and ignores_nudges and _is_small(worst):
        return "No nudge reaches this output, so round-off in a long sum would stay too."
    return None


def _solve_on_round_values(worst: Finding, comparison: Comparison) -> str | None:
    step = comparison.step
    if step.has(Trait.SOLVES) and step.still_inputs and _is_small(worst):
        still = listed(step.still_inputs)
        return f"No nudge moves the round values of {still}, so round-off that a solve magnifies would stay too."
    return None


def _is_small(finding: Finding) -> bool:
    return finding.difference is not None and finding.difference < _SMALL_RELATIVE_DIFFERENCE
