"""An outcome with all that people want to know about it: figures, drift, and what [[accept]] covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting, drift, elementwise
from tfmatrix.judge.draws import UnlikeDraws
from tfmatrix.judge.measures import Measures, measure
from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.step_facts import StepFacts, step_facts
from tfmatrix.judge.verdicts import FAILING, Finding, SecondLook
from tfmatrix.store.documents import Accept, Elementwise, Figures, size_of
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
    step: StepFacts
    figures_key: str
    second_look: SecondLook | None = None
    unlike_draws: tuple[UnlikeDraws, ...] = ()
    were_signs_tried: bool = False
    is_mostly_not_finite: bool = False  # whether most of its values are in tensors of nothing but NaN and infinity
    runtime_keeps_state: bool = False  # whether that is why an arm of a converted model is unstable

    @property
    def accepted(self) -> bool:
        return self.verdict in FAILING and not self.fails


def describe(outcome: Outcome, a: LoadedArm, b: LoadedArm, against: str, accepts: Sequence[Accept] = ()) -> Comparison:
    """Describe the outcome of comparing `a` with `b`. `accepts` are the entries that apply to this row."""
    a, b = outcome.judged or (a, b)
    key = elementwise.figures_key(a, b, against)
    figures = _figures(outcome, a, b, key)

    coverage = accepting.coverage(outcome, accepts)
    failing = coverage.uncovered
    if not failing:
        failing = [finding for finding in outcome.findings if finding.verdict in FAILING]
    failing = _worst_first(failing, outcome.verdict)

    curves = None
    is_within_one_arm = against in ("same", "repeat")
    if outcome.findings and not is_within_one_arm:
        curves = drift.curves(a, b)

    return Comparison(
        verdict=outcome.verdict,
        reason=outcome.reason,
        culprits=outcome.culprits,
        findings=outcome.findings,
        failing=failing,
        figures=figures,
        measures=measure(outcome, figures, failing[:1]),
        drift=curves,
        accepted_by=coverage.entries,
        fails=coverage.fails,
        step=step_facts(a.fixture),
        figures_key=key,
        second_look=outcome.second_look,
        unlike_draws=outcome.unlike_draws,
        were_signs_tried=outcome.were_signs_tried,
        is_mostly_not_finite=_is_mostly_not_finite(outcome),
        runtime_keeps_state=a.evidence.runtime_keeps_state or b.evidence.runtime_keeps_state,
    )


def _is_mostly_not_finite(outcome: Outcome) -> bool:
    """Such a step agrees with any other that is as broken, even if a counter or two are still numbers."""
    runs = [ours for ours, _ in outcome.firsts.values()]
    without_numbers = [run for run in runs if run.nonfinite >= size_of(run)]
    return 2 * sum(map(size_of, without_numbers)) > sum(map(size_of, runs))


def _figures(outcome: Outcome, a: LoadedArm, b: LoadedArm, key: str) -> dict[str, Elementwise]:
    """Return the element-wise figures that are stored under `key`, and compute those that are not."""
    if not outcome.firsts:
        return {}

    stored = None
    found = a.store.look_up(Figures, key)
    if found:
        _, stored = found
    figures = elementwise.figures(a, b, outcome.firsts, stored).tensors

    # The elements are those of the arms' own runs, and say nothing of a verdict that rests on other runs.
    judged_otherwise = {finding.name for finding in outcome.findings if finding.is_pinned or finding.has_fixed_signs}
    return {name: figure for name, figure in figures.items() if name not in judged_otherwise}


def _worst_first(failing: Sequence[Finding], verdict: str) -> list[Finding]:
    """Sort the tensors with the row's verdict first, then the unexplained, then those that differ in kind or most."""

    def rank(finding: Finding) -> tuple[bool, bool, bool, float]:
        has_other_verdict = finding.verdict != verdict
        is_measured = finding.difference is not None
        return has_other_verdict, bool(finding.known), is_measured, -(finding.difference or 0)

    return sorted(failing, key=rank)
