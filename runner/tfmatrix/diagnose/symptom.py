"""Say what is to be explained in a row, and whether an experiment ended it."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import FAILING, PASSING
from tfmatrix.judge.views import RELATIVE
from tfmatrix.report.phrases import ratio

STOPPED = ("error", "crash")  # the verdicts of a row in which an arm did not reach its end

# A difference that falls by this factor has clearly fallen. One that falls by less is still there.
CLEAR_FALL = 10
# A difference has ended if it falls by this factor and under the tolerance, or to within this factor of a control's.
_ENDING_FALL = 100
_NEAR_CONTROL = 3

_NOUNS = {"error": "error", "crash": "crash", "unstable": "instability"}


def size(outcome: Outcome, names: Collection[str]) -> float:
    """Return the relative L2 difference of these tensors together. It is infinite where there is no number to give."""
    findings = [finding for finding in outcome.findings if finding.name in names]
    if not findings:
        return math.inf

    distances = []
    scales = []
    for finding in findings:
        if finding.difference is None and finding.verdict != "identical":
            return math.inf
        distances.append(finding.distance)
        scales.append(finding.scale)
    return math.hypot(*distances) / (math.hypot(*scales) or 1)


def failing(outcome: Outcome) -> set[str]:
    """Name the tensors that fail."""
    return {finding.name for finding in outcome.findings if finding.verdict in FAILING}


def judged(outcome: Outcome) -> set[str]:
    """Name all the tensors that were compared."""
    return {finding.name for finding in outcome.findings}


def finite_or_none(value: float) -> float | None:
    """Make a number fit for JSON, which has no infinity."""
    if math.isfinite(value):
        return value
    return None


@dataclass(frozen=True)
class Symptom:
    outcome: Outcome
    names: frozenset[str]  # the tensors that gave the row its verdict; none if an arm stopped

    @classmethod
    def of(cls, outcome: Outcome, accepted: Collection[str] = ()) -> "Symptom":
        """Take the symptom from an outcome. The `accepted` tensors are left out, unless there are no others."""
        names = frozenset(finding.name for finding in outcome.findings if finding.verdict == outcome.verdict)
        return cls(outcome, names.difference(accepted) or names)

    @property
    def verdict(self) -> str:
        return self.outcome.verdict

    @property
    def has_stopped(self) -> bool:
        return self.verdict in STOPPED

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.verdict, "difference")

    def noise_names(self, outcome: Outcome) -> frozenset[str]:
        """Leave out the tensors that fail in `outcome`. A fault that shows once the noise is gone is no part of it."""
        return self.names - failing(outcome)

    def _still_failing(self, outcome: Outcome) -> frozenset[str]:
        if not outcome.findings:  # an arm stopped, which mends nothing
            return self.names
        return self.names & failing(outcome)

    def eased_by(self, outcome: Outcome) -> bool:
        """Say whether an experiment took away the symptom, or a clear part of it."""
        if self.has_stopped:
            return bool(outcome.findings) or outcome.verdict in PASSING
        if self.verdict in FAILING:
            return self._still_failing(outcome) != self.names

        names = self.noise_names(outcome)
        after = size(outcome, names)
        return math.isfinite(after) and after <= size(self.outcome, names) / CLEAR_FALL

    def ended_by(self, outcome: Outcome, control: Outcome | None = None) -> bool:
        """Say whether the symptom is gone, or down to about what `control` leaves of it."""
        if self.has_stopped:
            is_like_control = control is not None and outcome.verdict == control.verdict
            return outcome.verdict in PASSING or is_like_control

        if self.verdict in FAILING:
            if control is None:
                return not self._still_failing(outcome)
            return self._still_failing(outcome).issubset(self._still_failing(control))

        return self._noise_ended_by(outcome, control)

    def _noise_ended_by(self, outcome: Outcome, control: Outcome | None) -> bool:
        names = self.noise_names(control or outcome)
        allowed = min(size(self.outcome, names) / _ENDING_FALL, RELATIVE)
        if control is not None:
            allowed = max(_NEAR_CONTROL * size(control, names), allowed)

        after = size(outcome, names)
        return math.isfinite(after) and after <= allowed

    def left_in(self, outcome: Outcome) -> str:
        """Say in a few words how an experiment came out."""
        if not outcome.findings or outcome.verdict == "identical":
            return outcome.verdict

        left = size(outcome, self.names or judged(outcome))
        if 0 < left < math.inf:
            return f"{outcome.verdict}, {ratio(left)}"
        return outcome.verdict
