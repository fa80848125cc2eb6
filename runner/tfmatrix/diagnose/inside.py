"""Look inside the step on both sides, at each layer's output."""

from dataclasses import dataclass

from tfmatrix.diagnose import layers, sites
from tfmatrix.diagnose.context import Setup
from tfmatrix.diagnose.experiments import Answer, Question, combined
from tfmatrix.diagnose.symptom import CLEAR_FALL, Symptom, judged, size
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge.pairs import Outcome, judge_converted, judge_pair
from tfmatrix.report.phrases import sentence
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names
from tfmatrix.worker.shared.messages import Json, Watch


@dataclass(frozen=True, kw_only=True)
class _Look:
    """What came of running both sides while they were watched."""

    outcome: Outcome
    ours: Json  # what the worker saw: `layers`
    theirs: Json
    is_sparing: bool  # whether the layers that a rewrite might merge were left out
    survives: bool  # whether the difference was still there


def applies(question: Question) -> bool:
    if question.context.looks_closer:  # the layers would show where the noise begins, and not where the fault does
        return False
    if question.so_far.explains:
        return False
    if question.sides.ours.is_converted and question.symptom.verdict != "diverges":
        return False
    return question.has_comparable_steps and _has_layers(question)


def find(question: Question) -> Answer:
    look = _look(question, sparing=False)
    if look.outcome.findings and not look.survives:  # reading an output may have stopped the fusion that is the cause
        look = _look(question, sparing=True)
    if not look.outcome.findings:
        return Answer(sentence(f"The step could not be looked into: {look.outcome.reason}"))

    return combined([Answer(data={"survives_looking": look.survives and not look.is_sparing}), _where(question, look)])


def _has_layers(question: Question) -> bool:
    context = question.context
    if question.sides.ours.is_converted:  # the models of a script that does not train are not in its fixture
        return True
    return context.fixture is not None and context.executor.fixture(context.fixture).keras


def _look(question: Question, *, sparing: bool) -> _Look:
    sides = question.sides
    is_judged = question.symptom.verdict == "diverges"
    without_draws = any(setup.is_on_other_backend for setup in sides.both)

    def watch(setup: Setup) -> LoadedArm:
        is_sparing = sparing and setup.is_traced  # only a graph fuses ops
        return question.context.run(setup, Watch(is_sparing, is_judged, without_draws))

    activity = "looking inside the step"
    if sparing:
        activity += ", at fewer layers"
    with question.context.executor.progress.doing(activity):
        if sides.is_conversion:
            ours = theirs = watch(sides.ours)
        else:
            ours, theirs = in_parallel(watch, sides.both, 2)

    outcome = judge_converted(ours) if sides.is_conversion else judge_pair(ours, theirs)
    return _Look(
        outcome=outcome,
        ours=ours.evidence.extra,
        theirs=theirs.evidence.extra,
        is_sparing=sparing,
        survives=_is_still_there(question.symptom, outcome),
    )


def _is_still_there(symptom: Symptom, watched: Outcome) -> bool:
    names = symptom.names & judged(watched)
    if not names:
        return False
    before = min(size(symptom.outcome, names), 1)  # it is infinite where the two sides differ in kind
    return size(watched, names) >= before / CLEAR_FALL


def _where(question: Question, look: _Look) -> Answer:
    ours = look.ours["layers"]
    theirs = look.theirs["layers"]
    paired = sites.in_common(ours, theirs)
    if not look.survives or (look.is_sparing and not paired):
        return Answer("Looking inside the step ends the difference, as when it stops a fusion, so no layer is named.")
    if not paired:
        return Answer("No layer's output is within reach, as when the layers run in a graph of their own.")
    if question.symptom.verdict != "diverges":
        return layers.describe(layers.profile(ours, theirs), spared=look.is_sparing)

    findings = {finding.name: finding for finding in look.outcome.findings}
    by_layer = {sites.site_name(site): findings[names.of_layer_output(site)] for site in paired}
    return layers.first_diverging(by_layer, spared=look.is_sparing)
