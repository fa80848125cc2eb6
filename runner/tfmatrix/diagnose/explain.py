"""The experiments for one row, in order, and the paragraph that they add up to."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfmatrix.diagnose import float64, layers, passes, pinning, rewrites, settings
from tfmatrix.diagnose.experiments import Answer, ExperimentContext, Setup, Sides
from tfmatrix.diagnose.symptom import STOPPED, Symptom, failing
from tfmatrix.errors import Problem
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge.comparison import describe
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import FAILING
from tfmatrix.report import sentences
from tfmatrix.report.model import Report
from tfmatrix.store.documents import Explanation
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared.messages import Watch


def _switches(context: ExperimentContext, sides: Sides, symptom: Symptom, row: Row) -> Iterator[Answer]:
    blames_theirs = (symptom.outcome.culprits or row.wrong) == (1,)
    both_stopped = symptom.verdict in STOPPED and len(symptom.outcome.culprits) == 2
    compares_cells = sides.against == "baseline" and symptom.verdict != "unstable" and not both_stopped
    if compares_cells:
        yield settings.between_cells(context, sides, symptom, blames_theirs)
    yield (found := passes.find(context, sides, symptom))
    if names := found.data.get("passes"):
        suspects = (sides.theirs, sides.ours) if blames_theirs else (sides.ours, sides.theirs)
        yield rewrites.find(context, next(s for s in suspects if s.mode in passes.WITH_GRAPPLER), names)
    if symptom.verdict in FAILING and not found.explains and not compares_cells:
        yield settings.within_cell(context, sides, symptom, row.cell.in_effect)


def _watch(context: ExperimentContext, sides: Sides, sparing: bool) -> tuple[Outcome, dict[str, Any], dict[str, Any]]:
    def watch(setup: Setup) -> LoadedArm:
        return context.run(setup, Watch(sparing=sparing and setup.mode != "eager"))  # eager mode fuses nothing

    with context.executor.progress.doing("looking inside the step" + (", at fewer layers" if sparing else "")):
        a, b = in_parallel(watch, [sides.ours, sides.theirs], 2)
    return judge_pair(a, b), a.evidence.extra, b.evidence.extra


def _inside(context: ExperimentContext, sides: Sides, symptom: Symptom, has_layers: bool) -> Iterator[Answer]:
    for sparing in (False, True):
        watched, ours, theirs = _watch(context, sides, sparing)
        if not watched.findings:
            yield Answer(sentences.sentence(f"The step could not be looked into: {watched.reason}"))
            return
        if survives := layers.still_there(symptom, watched):
            break
    differences = layers.profile(ours["layers"], theirs["layers"])
    yield Answer(data={"survives_looking": survives and not sparing})
    if not survives or (sparing and not differences):
        yield Answer("Looking inside the step ends the difference, as when it stops a fusion, so no layer is named.")
    elif differences:
        yield layers.describe(differences, sparing)
    elif has_layers:
        yield Answer("No layer's output is within reach, as when the layers run in a graph of their own.")
    if symptom.verdict == "amplified":  # even if looking ended the noise, a fault behind it would show
        yield pinning.find(context, sides, symptom, ours["decisions"], theirs["decisions"], survives)


def _opening(context: ExperimentContext, sides: Sides, symptom: Symptom, row: Row, report: Report) -> Answer:
    a, b = context.run_all([sides.ours, sides.theirs])
    comparison, labels = describe(symptom.outcome, a, b, row.against, row.comparison.accepted_by), report.results.labels
    baseline = f" [{labels[row.other[0]]}]" if row.against == "baseline" else ""
    text = f"{report.title(row)}{baseline}, in [{report.label(row.cell)}]: {row.verdict}"
    text += "." if symptom.verdict == row.verdict else f" in the results, but {symptom.verdict} when run again here."
    if symptom.verdict in FAILING:
        text += " " + sentences.detail(
            comparison, report.sides(row), row.wrong if symptom.verdict == row.verdict else ()
        )
    elif symptom.verdict != "identical":
        text += f" {sentences.figures(comparison.measures)}"
    faults = sorted(symptom.names) if symptom.verdict == "diverges" else []
    return Answer(text, {"verdict": row.verdict, "verdict_here": symptom.verdict, "faults": faults})


def _answers(context: ExperimentContext, sides: Sides, row: Row, report: Report) -> Iterator[Answer]:
    outcome = context.judge(sides)
    if outcome.verdict in ("incomparable", "unsupported"):
        raise Problem(f"the row is {outcome.verdict} when it is run again here: {outcome.reason}")
    accepted = failing(outcome) - {finding.name for finding in row.comparison.failing}
    symptom = Symptom.of(outcome, accepted if row.comparison.accepted_by else ())
    yield _opening(context, sides, symptom, row, report)
    if row.verdict in FAILING and symptom.verdict not in FAILING:
        yield Answer("The failure does not show on this machine, so no experiment here can explain it.")
        return
    if symptom.verdict == "identical":
        yield Answer("There is no difference to explain.")
        return
    experiments: list[Callable[[], Iterable[Answer]]] = [lambda: _switches(context, sides, symptom, row)]
    if context.fixture and sides.against in ("mode", "baseline") and symptom.verdict not in (*STOPPED, "unstable"):
        has_layers = context.executor.fixture(context.fixture).keras
        if has_layers or symptom.verdict == "amplified":
            experiments.append(lambda: _inside(context, sides, symptom, has_layers))
        if symptom.verdict != "round-off":
            experiments.append(lambda: [float64.find(context, sides, symptom, report.sides(row))])
    # Side by side, since each mostly waits for one arm at a time.
    found = list(itertools.chain(*in_parallel(lambda experiment: list(experiment()), experiments, len(experiments))))
    yield from found
    if not any(answer.explains for answer in found):
        yield Answer(f"No switch that was tried explains this {symptom.noun}, so its cause is not known.")


def explain(context: ExperimentContext, sides: Sides, row: Row, report: Report, notes: list[str]) -> Explanation:
    answers = list(_answers(context, sides, row, report))
    findings: dict[str, Any] = {"passes": [], "settings": [], "workaround": None}
    for answer in answers:  # a later switch is the narrower one
        findings |= answer.data
    findings |= {"explained": any(answer.explains for answer in answers), "notes": notes}
    parts = [answer.text for answer in answers]
    if findings["faults"] and findings["verdict_here"] != "diverges":  # the table missed it, so it must not be buried
        parts.insert(1, f"There is a fault in {sentences.listed(findings['faults'])}.")
    if workaround := findings["workaround"]:
        goal = "work around it" if findings["verdict_here"] in FAILING else "bring the two sides together"
        parts.append(f"To {goal}: {', '.join(f'`{line}`' for line in workaround.splitlines())}.")
    summary = " ".join(filter(None, [*parts, *notes]))
    return Explanation(
        case=row.case, cell=row.cell.id, mode=row.mode, against=row.against, summary=summary, findings=findings
    )
