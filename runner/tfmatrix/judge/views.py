"""Measure the difference between two tensors, in the terms that the rule's clauses use.

A view measures one part of the two tensors, which may be the whole. docs/verdicts.md defines the terms.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tfmatrix.judge import allowances
from tfmatrix.judge.parts import Part
from tfmatrix.judge.tensors import BFLOAT16_EPS, FLOAT32_EPS, Floats, TensorRuns, eps_of, norms
from tfmatrix.store.documents import size_of

# The tolerance of one element.
ABSOLUTE = 1e-5
RELATIVE = 1e-4
TOLERANCE_TIMES_EPS = 8
UNNUDGED_16_BIT_TOLERANCE = 2.0**-6

FULL_NUDGE = 1024
RUNS_WITH_NUDGES = 4  # the unnudged run and three nudged ones
_EARLIER, _LATER = np.triu_indices(RUNS_WITH_NUDGES, 1)  # the six pairs of runs

# A tensor with fewer values than this is too small for its statistics to be trusted.
FEW_VALUES = 16


@dataclass(frozen=True)
class Terms:
    """What the rule needs to know of the case."""

    nudge: int = FULL_NUDGE
    sixteen_bit: bool = False
    sixteen_bit_eps: float = BFLOAT16_EPS  # of the 16-bit floats in such a step
    longest_sum: int = 0
    cross_entropy: float | None = None
    truncated_products: int = 0  # the bfloat16 matrix products that one side rounds and the other cuts short
    limit: float | None = None
    any_dtype: bool = False  # a reference, or a SAME pair, may be more precise than the step


class View:
    """Two tensors in their unnudged runs. `a`, `b` and `differences` have a row for each run that is used."""

    def __init__(self, ours: TensorRuns, theirs: TensorRuns, terms: Terms, part: Part) -> None:
        first = ours.runs[0]
        other = theirs.runs[0]
        self.terms = terms
        self.part = part
        self.size = size_of(first)
        self.eps = max(eps_of(first.dtype), eps_of(other.dtype))
        self.is_float = self.eps > 0
        self.is_coarser_than_float32 = self.eps > FLOAT32_EPS

        self.a = part.a
        self.b = part.b
        self.run_count = len(part.a)
        self.differences = self.a - self.b
        self.distances = norms(self.differences)
        self.distance = float(self.distances[0])
        self.scale = float(max(norms(self.a[0]), norms(self.b[0])))
        self.allowance = self._allowance()
        self.tolerance = self._tolerance()

    def relative(self, distance: float) -> float:
        """Express a distance as a share of the scale. Where both tensors are zero, it stays as it is."""
        return distance / (self.scale or 1.0)

    def _allowance(self) -> float:
        """Return the distance that does not count though it stays, since known round-off may leave it."""
        if not self.is_float:
            return 0.0

        terms = self.terms
        allowance = self.part.rounding + allowances.for_truncation(terms.truncated_products, self.scale)
        if self.eps == FLOAT32_EPS:
            # Only values as tiny as such a loss can be affected, and those differ by less than ABSOLUTE.
            allowance += min(allowances.for_confidence(terms.cross_entropy, self.scale), self._absolute_tolerance())
            if self._ignores_nudges():
                allowance += allowances.for_long_sum(terms.longest_sum, self.scale)
        return allowance

    def _ignores_nudges(self) -> bool:
        is_still = (self.a == self.a[0]).all() and (self.b == self.b[0]).all()
        return self.run_count > 1 and bool(is_still)

    def _absolute_tolerance(self) -> float:
        return ABSOLUTE * math.sqrt(self.size)

    def _tolerance(self) -> float:
        if not self.is_float:
            return 0.0

        relative = max(RELATIVE, TOLERANCE_TIMES_EPS * self.eps)
        tolerance = self._absolute_tolerance() + relative * self.scale + self.allowance
        if self.terms.sixteen_bit and self.run_count == 1:
            return max(tolerance, UNNUDGED_16_BIT_TOLERANCE * self.scale)
        return tolerance


class NudgedView(View):
    """Two tensors in their unnudged runs and under each nudge."""

    def __init__(self, ours: TensorRuns, theirs: TensorRuns, terms: Terms, part: Part) -> None:
        super().__init__(ours, theirs, terms, part)
        self.gap = float(self.distances.min())
        self.noise = self._change_between_runs(self.differences)
        self.response = float(min(_largest_move(self.a), _largest_move(self.b)))

    @functools.cached_property
    def own_noise(self) -> float:
        """How much the tensor itself changes from run to run."""
        return self._change_between_runs(self.a)

    def _change_between_runs(self, rows: Floats) -> float:
        changes = rows.take(_EARLIER, axis=0) - rows.take(_LATER, axis=0)
        spreads = np.sort(norms(changes))
        if self.size < FEW_VALUES:
            return float(spreads[-1])
        return float(spreads[2])  # the third smallest ignores one lucky ReLU flip


def _largest_move(runs: Floats) -> float:
    """Measure the most that a nudge moves one side."""
    return norms(runs[1:] - runs[0]).max()


def _nudges_are_usable(ours: TensorRuns, theirs: TensorRuns) -> bool:
    """Say whether every nudged run can be subtracted from the other side's, and from the unnudged run."""
    for side in (ours, theirs):
        if len(side.runs) < RUNS_WITH_NUDGES:
            return False
        first = side.runs[0]
        for run in side.runs:
            if run.dtype != first.dtype or run.shape != first.shape:
                return False

    return all(x.places == y.places for x, y in zip(ours.runs, theirs.runs, strict=False))


def usable_runs(ours: TensorRuns, theirs: TensorRuns) -> int:
    """Count the runs that two tensors of one shape are judged by."""
    if _nudges_are_usable(ours, theirs):
        return RUNS_WITH_NUDGES
    return 1


def view_of(ours: TensorRuns, theirs: TensorRuns, terms: Terms, part: Part) -> View:
    """Measure a part of two tensors, with its nudged runs if it has them."""
    if len(part.a) == RUNS_WITH_NUDGES:
        return NudgedView(ours, theirs, terms, part)
    return View(ours, theirs, terms, part)
