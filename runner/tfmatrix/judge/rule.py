"""The rule for one tensor: nudge the inputs, and round-off reshuffles while a fault stays.

docs/verdicts.md gives the reasons. A new clause needs a function in `clauses.py` or `exact.py`, a place in one of the
lists below, a test in tests/test_rule.py, and a higher `RULE_VERSION`.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tfmatrix.judge import clauses, eight_bit, exact
from tfmatrix.judge.tensors import TensorRuns, eps_of
from tfmatrix.judge.verdicts import ORDER, Finding
from tfmatrix.judge.views import NudgedView, Terms, View, view_of
from tfmatrix.store.documents import Summary, size_of

# Results store evidence, and verdicts are recomputed whenever results are read. So the same results can get another
# verdict from another tfmatrix, and JSON reports state this number to show why. Raise it with any change to a clause,
# a constant or a term that could alter a verdict or a figure of a `Finding`.
RULE_VERSION = 1

# A tensor diverges if any clause holds, and the first that holds gives the reason. The exact clauses come first. One
# of the other two lists follows, depending on whether the nudged runs can be used.
EXACT_CLAUSES = (
    exact.other_shape,
    exact.other_dtype,
    exact.other_nonfinite_places,
    exact.other_strings,
)
CLAUSES_WITH_NUDGES = (
    clauses.stays,
    clauses.too_large_for_round_off,
    clauses.only_at_exact_inputs,
    clauses.spike_that_stays,
    clauses.constant_factor,
    clauses.past_the_limit,
)
CLAUSES_WITHOUT_NUDGES = (
    clauses.past_the_tolerance,
    clauses.unequal_integers,
    clauses.spike,
    clauses.constant_factor,
    clauses.past_the_limit,
)

AnyView = TypeVar("AnyView", bound=View)


def judge_tensor(name: str, a: TensorRuns, b: TensorRuns, terms: Terms) -> Finding:
    """Give the verdict on one tensor of two arms."""
    first = a.runs[0]
    other = b.runs[0]

    why = mismatch(first, other, terms.any_dtype)
    if why:
        return Finding(name, "diverges", why, size_of(first))
    if first.sketch is None or size_of(first) == 0:
        return Finding(name, "identical")

    with np.errstate(all="ignore"):
        view = view_of(a, b, terms)
        if first.digest == other.digest and first.dtype == other.dtype:
            return _finding(name, view, "identical")

        finding = _judge_view(name, view)
        if first.dtype in eight_bit.DTYPES or other.dtype in eight_bit.DTYPES:
            return _forgive_off_by_one(finding, a, b, terms)

        worse = _worse_in_second_view(finding, a, b, terms)
        if worse:
            return worse

    if _integers_cancel_in_sketch(finding, first, other):
        return dataclasses.replace(finding, verdict="diverges", why=clauses.UNEQUAL_INTEGERS)
    return finding


def mismatch(a: Summary, b: Summary, any_dtype: bool = False) -> str:
    """Say how two runs differ in what is compared exactly. The answer is empty if they do not."""
    for clause in EXACT_CLAUSES:
        why = clause(a, b, any_dtype)
        if why:
            return why
    return ""


def _judge_view(name: str, view: View) -> Finding:
    if not _is_measurable(view):
        why = "differs, in values too large to measure"
    elif isinstance(view, NudgedView):
        why = _first_reason(CLAUSES_WITH_NUDGES, view)
    else:
        why = _first_reason(CLAUSES_WITHOUT_NUDGES, view)

    if why:
        return _finding(name, view, "diverges", why)
    if view.distance > view.tolerance:
        return _finding(name, view, "amplified")
    return _finding(name, view, "round-off")


def _is_measurable(view: View) -> bool:
    return math.isfinite(view.distance + view.scale)


def _first_reason(listed: Sequence[Callable[[AnyView], str | None]], view: AnyView) -> str:
    for clause in listed:
        why = clause(view)
        if why:
            return why
    return ""


def _finding(name: str, view: View, verdict: str, why: str = "") -> Finding:
    """Put a verdict together with the figures of the view that it rests on."""
    if not _is_measurable(view):
        return Finding(name, verdict, why, view.size)

    gap = noise = response = None
    if isinstance(view, NudgedView):
        gap = view.relative(view.gap)
        noise = view.relative(view.noise)
        response = view.relative(view.response)

    return Finding(
        name=name,
        verdict=verdict,
        why=why,
        size=view.size,
        scale=view.scale,
        distance=view.distance,
        difference=view.relative(view.distance),
        gap=gap,
        noise=noise,
        response=response,
        visible=clauses.smallest_visible_fault(view),
    )


def _forgive_off_by_one(finding: Finding, a: TensorRuns, b: TensorRuns, terms: Terms) -> Finding:
    """Call 8-bit values that are off by one in a few places round-off, unless that is past the case's limit."""
    if terms.limit is not None and (finding.difference or 0) > terms.limit:
        return finding
    if eight_bit.is_off_by_one(a, b):
        return dataclasses.replace(finding, verdict="round-off", why="")
    return finding


def _worse_in_second_view(finding: Finding, a: TensorRuns, b: TensorRuns, terms: Terms) -> Finding | None:
    """Look for a difference that huge values hide: in floats after clipping, and in the low bits of integers."""
    first = a.runs[0]
    other = b.runs[0]
    if finding.verdict == "diverges" or not (first.second or other.second):
        return None

    are_floats = eps_of(first.dtype) > 0
    if are_floats != (eps_of(other.dtype) > 0):  # clipped floats cannot be compared with low bits
        return None
    if not are_floats and finding.distance != 0:  # the plain view has seen the difference
        return None

    # The limit is a share of the whole tensor's scale, which the second view does not have.
    without_limit = dataclasses.replace(terms, limit=None)
    second = _judge_view(finding.name, view_of(a, b, without_limit, second=True))
    if ORDER.index(second.verdict) <= ORDER.index(finding.verdict):
        return None

    if are_floats:
        return second
    # The figures of the low bits would say nothing about the integers themselves.
    return dataclasses.replace(finding, verdict=second.verdict, why=second.why)


def _integers_cancel_in_sketch(finding: Finding, first: Summary, other: Summary) -> bool:
    """Say whether two integer tensors, whose bits are known to differ, have the same sketch."""
    are_integers = first.dtype == other.dtype and eps_of(first.dtype) == 0
    return are_integers and finding.distance == 0
