"""An outcome with all that people want to know about it: figures, drift, and what [[accept]] covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting, drift, elementwise
from tfmatrix.judge.measures import Measures, measure
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import FAILING, Finding
from tfmatrix.store.documents import Accept, Elementwise, Figures
from tfmatrix.store.results import LoadedArm


@dataclass(frozen=True)
class Comparison:
    verdict: str
    reason: str
    culprits: tuple[int, ...]
    findings: list[Finding]
    failing: list[Finding]  # the worst first; those that no [[accept]] covers, if there are any
    figures: dict[str, Elementwise]
    measures: Measures
    drift: drift.Curves | None
    accepted_by: list[Accept]  # the entries that cover some or all of it
    fails: bool
    still_inputs: list[str]
    figures_key: str

    @property
    def accepted(self) -> bool:
        return self.verdict in FAILING and not self.fails


def _figures(outcome: Outcome, a: LoadedArm, b: LoadedArm, key: str) -> Figures:
    stored = a.store.look_up(Figures, key)
    return elementwise.figures(a, b, outcome.firsts, stored[1] if stored else None)


def describe(outcome: Outcome, a: LoadedArm, b: LoadedArm, against: str, accepts: Sequence[Accept] = ()) -> Comparison:
    """`accepts` are the entries that apply to this row."""
    key = elementwise.figures_key(a, b, against)
    figures = _figures(outcome, a, b, key).tensors if outcome.firsts else {}
    used, uncovered = accepting.covering(outcome, accepts)
    failing = uncovered or [finding for finding in outcome.findings if finding.verdict in FAILING]
    failing.sort(key=lambda f: (f.verdict != outcome.verdict, f.difference is not None, -(f.difference or 0)))
    return Comparison(
        verdict=outcome.verdict,
        reason=outcome.reason,
        culprits=outcome.culprits,
        findings=outcome.findings,
        failing=failing,
        figures=figures,
        measures=measure(outcome, figures, failing[:1]),
        drift=drift.curves(a, b) if outcome.findings and against not in ("same", "repeat") else None,
        accepted_by=used,
        fails=uncovered is None or bool(uncovered),
        still_inputs=a.fixture.still if a.fixture else [],
        figures_key=key,
    )
