"""What is to be explained in a row, and whether an experiment ended it."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.rule import RELATIVE
from tfmatrix.judge.verdicts import AGREEING, FAILING
from tfmatrix.report.sentences import ratio

STOPPED = ("error", "crash")
_MUCH, _ABOUT = 10, 3


def size(outcome: Outcome, names: Collection[str]) -> float:
    """The relative L2 difference of these tensors together. It is infinite where there is no number to give."""
    findings = [finding for finding in outcome.findings if finding.name in names]
    if not findings or any(f.difference is None and f.verdict != "identical" for f in findings):
        return math.inf
    return math.hypot(*(f.distance for f in findings)) / (math.hypot(*(f.scale for f in findings)) or 1)


def failing(outcome: Outcome) -> set[str]:
    return {finding.name for finding in outcome.findings if finding.verdict in FAILING}


def number(value: float) -> float | None:
    """JSON has no infinity."""
    return value if math.isfinite(value) else None


@dataclass(frozen=True)
class Symptom:
    outcome: Outcome
    names: frozenset[str]  # the tensors that gave the row its verdict; none if an arm stopped

    @classmethod
    def of(cls, outcome: Outcome, accepted: Collection[str] = ()) -> "Symptom":
        names = frozenset(finding.name for finding in outcome.findings if finding.verdict == outcome.verdict)
        return cls(outcome, names.difference(accepted) or names)

    @property
    def verdict(self) -> str:
        return self.outcome.verdict

    @property
    def noun(self) -> str:
        return {"error": "error", "crash": "crash", "unstable": "instability"}.get(self.verdict, "difference")

    def _left(self, outcome: Outcome) -> frozenset[str]:
        return self.names & failing(outcome) if outcome.findings else self.names

    def _sizes(self, best: Outcome, *others: Outcome) -> list[float]:
        """A fault that shows once the noise is gone is no part of the noise."""
        names = self.names - failing(best)
        return [size(outcome, names) for outcome in (self.outcome, best, *others)]

    def eased_by(self, outcome: Outcome) -> bool:
        """Whether an experiment took away the symptom, or a clear part of it."""
        if self.verdict in STOPPED:
            return bool(outcome.findings)
        if self.verdict in FAILING:
            return self._left(outcome) < self.names
        before, after = self._sizes(outcome)
        return math.isfinite(after) and after <= before / _MUCH

    def ended_by(self, outcome: Outcome, best: Outcome | None = None) -> bool:
        """Whether it is gone, or down to about what `best` leaves."""
        if self.verdict in STOPPED:
            return outcome.verdict in AGREEING or (best is not None and outcome.verdict == best.verdict)
        if self.verdict in FAILING:
            return self._left(outcome) <= (self._left(best) if best else frozenset())
        before, least, after = self._sizes(best or outcome, outcome)
        return math.isfinite(after) and after <= max(_ABOUT * least if best else 0, min(before / 100, RELATIVE))

    def left_in(self, outcome: Outcome) -> str:
        """How an experiment came out, in a few words."""
        if not outcome.findings or outcome.verdict == "identical":
            return outcome.verdict
        left = size(outcome, self.names or [finding.name for finding in outcome.findings])
        return outcome.verdict + (f", {ratio(left)}" if 0 < left < math.inf else "")
