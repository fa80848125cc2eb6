"""The rule for one tensor: nudge the inputs, and round-off reshuffles while a fault stays.

docs/verdicts.md gives the reasons. A new clause needs a function in `clauses.py` or `exact.py`, a place in one of the
lists below, a test in tests/test_rule.py, and a higher `RULE_VERSION`.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tfmatrix.judge import blind_spots, clauses, eight_bit, exact, parts
from tfmatrix.judge.tensors import Floats, TensorRuns, eps_of
from tfmatrix.judge.verdicts import ORDER, Finding
from tfmatrix.judge.views import NudgedView, Terms, View, usable_runs, view_of
from tfmatrix.store.documents import Summary, size_of

# Results store evidence, and verdicts are recomputed whenever results are read. So the same results can get another
# verdict from another tfmatrix, and JSON reports state this number to show why. Raise it with any change to a clause,
# a constant or a term that could alter a verdict or a figure of a `Finding`.
RULE_VERSION = 2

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

# A relative fault of this size stands for one that no clause would find, since JSON has no infinity.
_HUGE_FAULT = 1e30

AnyView = TypeVar("AnyView", bound=View)


def judge_tensor(name: str, a: TensorRuns, b: TensorRuns, terms: Terms, starts: Floats | None = None) -> Finding:
    """Give the verdict on one tensor of two arms. `starts` is for a variable whose update they did not record."""
    first = a.runs[0]
    other = b.runs[0]

    why = mismatch(first, other, terms.any_dtype)
    if why:
        return Finding(name, "diverges", why, size_of(first))
    if first.sketch is None or size_of(first) == 0:
        return Finding(name, "identical")

    with np.errstate(all="ignore"):
        views = _Views(a, b, terms, starts)
        if first.digest == other.digest and first.dtype == other.dtype:
            return _with_blind_spot(_finding(name, views.whole, "identical"), views)

        finding = _judge_whole(name, views)
        if first.dtype in eight_bit.DTYPES or other.dtype in eight_bit.DTYPES:
            return _forgive_off_by_one(finding, a, b, terms)

        finding = _worst_of_parts(finding, views)
        if finding.verdict != "diverges" and _integers_cancel_in_sketch(finding, first, other):
            return dataclasses.replace(finding, verdict="diverges", why=clauses.UNEQUAL_INTEGERS)
        return _with_blind_spot(finding, views)


class _Views:
    """The views of two tensors of one shape. One is None if they have no such part."""

    def __init__(self, a: TensorRuns, b: TensorRuns, terms: Terms, starts: Floats | None) -> None:
        count = usable_runs(a, b)
        self.whole = view_of(a, b, terms, parts.whole(a, b, count))
        self.have_one_peak = a.runs[0].peak == b.runs[0].peak

        # The limit is a share of the whole tensor's scale, which a part does not have.
        without_limit = dataclasses.replace(terms, limit=None)

        def view(part: parts.Part | None) -> View | None:
            return view_of(a, b, without_limit, part) if part else None

        self.update = view(parts.update(a, b, count, starts))
        self.beside_mask = view(parts.beside_mask(a, b, count))

        self.second = None
        is_one_kind = (eps_of(a.runs[0].dtype) > 0) == (eps_of(b.runs[0].dtype) > 0)
        if is_one_kind:  # clipped floats cannot be compared with low bits
            self.second = view(parts.second(a, b, count))


def mismatch(a: Summary, b: Summary, any_dtype: bool = False) -> str:
    """Say how two runs differ in what is compared exactly. The answer is empty if they do not."""
    for clause in EXACT_CLAUSES:
        why = clause(a, b, any_dtype)
        if why:
            return why
    return ""


def _judge_whole(name: str, views: _Views) -> Finding:
    has_mask_past_measuring = not _is_measurable(views.whole) and views.have_one_peak
    if has_mask_past_measuring and views.beside_mask:  # as float64's minimum is
        return _judge_view(name, views.beside_mask)
    return _judge_view(name, views.whole)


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

    visible = blind_spots.smallest_visible_fault(view)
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
        visible=min(visible, _HUGE_FAULT),
        visible_distance=min(visible, _HUGE_FAULT) * (view.scale or 1),
        is_all_noise=blind_spots.is_all_noise(view) or math.isinf(visible),
        part=view.part.kind,
        clip=view.part.clip,
    )


def _with_blind_spot(finding: Finding, views: _Views) -> Finding:
    """Make the blind spot true of the parts that a reader cares about, and not only of the whole."""
    visible = finding.visible
    weakest_part = finding.part
    for view in (views.update, views.beside_mask):
        if view and view.scale and _is_measurable(view) and not blind_spots.is_all_noise(view):
            in_part = min(blind_spots.smallest_visible_fault(view), _HUGE_FAULT)
            if in_part > visible:
                visible = in_part
                weakest_part = view.part.kind

    share_of_update = None
    if views.update and views.update.scale and _is_measurable(views.update):
        share_of_update = views.update.relative(views.update.distance)
    return dataclasses.replace(finding, visible=visible, weakest_part=weakest_part, share_of_update=share_of_update)


def _forgive_off_by_one(finding: Finding, a: TensorRuns, b: TensorRuns, terms: Terms) -> Finding:
    """Call 8-bit values that are off by one in a few places round-off, unless that is past the case's limit."""
    if terms.limit is not None and (finding.difference or 0) > terms.limit:
        return finding
    if eight_bit.is_off_by_one(a, b):
        return dataclasses.replace(finding, verdict="round-off", why="")
    return finding


def _worst_of_parts(finding: Finding, views: _Views) -> Finding:
    """Look for a difference that the whole tensor hides. If there is one, the figures are those of its part."""
    if finding.verdict == "diverges":
        return finding
    if not views.whole.is_float:
        return _worse_in_low_bits(finding, views.second)

    for view in (views.beside_mask, views.second):
        if view:
            in_part = _judge_view(finding.name, view)
            if ORDER.index(in_part.verdict) > ORDER.index(finding.verdict):
                finding = in_part

    # Whether round-off counts as amplified is left to the tolerance of the variable itself.
    if views.update and finding.verdict != "diverges":
        in_update = _judge_view(finding.name, views.update)
        if in_update.verdict == "diverges":
            return in_update
    return finding


def _worse_in_low_bits(finding: Finding, low_bits: View | None) -> Finding:
    if low_bits is None or finding.distance != 0:  # the plain view has seen the difference
        return finding

    in_low_bits = _judge_view(finding.name, low_bits)
    if ORDER.index(in_low_bits.verdict) <= ORDER.index(finding.verdict):
        return finding
    # The figures of the low bits would say nothing about the integers themselves.
    return dataclasses.replace(finding, verdict=in_low_bits.verdict, why=in_low_bits.why)


def _integers_cancel_in_sketch(finding: Finding, first: Summary, other: Summary) -> bool:
    """Say whether two integer tensors, whose bits are known to differ, have the same sketch."""
    are_integers = first.dtype == other.dtype and eps_of(first.dtype) == 0
    return are_integers and finding.distance == 0
