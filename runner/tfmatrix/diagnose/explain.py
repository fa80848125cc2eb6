"""List the experiments for one row, run those that apply, and write the paragraphs that they add up to.

A new experiment needs a module here and a record in `EXPERIMENTS`. If it asks more of a worker than an arm, it also
needs a task in `worker/shared/messages.py` and its module in `worker/tasks`.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from tfmatrix.diagnose import (
    between_cells,
    float64,
    inside,
    order,
    passes,
    pinning,
    rewrites,
    shipping,
    stages,
    within_cell,
)
from tfmatrix.diagnose.context import ExperimentContext, Sides
from tfmatrix.diagnose.experiments import PARAGRAPH_BREAK, Answer, Experiment, Question, combined
from tfmatrix.diagnose.shrinking import experiment as shrinking
from tfmatrix.diagnose.symptom import Symptom, failing
from tfmatrix.errors import Problem
from tfmatrix.execution.threads import in_parallel
from tfmatrix.judge.comparison import describe
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import FAILING
from tfmatrix.report import sentences
from tfmatrix.report.model import Report
from tfmatrix.report.phrases import listed
from tfmatrix.store.documents import Explanation

# Each inner list is a series. Its experiments run in turn, so that each can use what the earlier ones showed.
# The series run side by side, since each mostly waits for one arm at a time. The paragraphs have this list's order.
EXPERIMENTS: list[list[Experiment]] = [
    [
        Experiment(applies=between_cells.applies, run=between_cells.find),
        Experiment(applies=passes.applies, run=passes.find),
        Experiment(applies=rewrites.applies, run=rewrites.find),
        Experiment(applies=within_cell.applies, run=within_cell.find),
    ],
    [
        Experiment(applies=order.applies, run=order.find),
        Experiment(applies=stages.applies, run=stages.find),
        Experiment(applies=inside.applies, run=inside.find),
        Experiment(applies=pinning.applies, run=pinning.find),
        Experiment(applies=shrinking.applies, run=shrinking.find),
    ],
    [Experiment(applies=float64.applies, run=float64.find)],
]
# The others switch or trace TensorFlow's own ops, so a converted model and another back end of Keras get these alone.
EXPERIMENTS_BEYOND_TENSORFLOW: list[list[Experiment]] = [
    [Experiment(applies=between_cells.applies, run=between_cells.find)],
    [Experiment(applies=inside.applies, run=inside.find)],
    [Experiment(applies=shipping.applies, run=shipping.find)],
]


def explain(context: ExperimentContext, sides: Sides, row: Row, report: Report, notes: list[str]) -> Explanation:
    """Find the cause of a row. `notes` say how this machine differs from the one that made the results."""
    symptom = _symptom_here(context, sides, row)
    question = Question(context=context, row=row, sides=sides, report=report, symptom=symptom)

    opening = _opening(question, report)
    cause = _cause(question)

    findings: dict[str, Any] = {"passes": [], "settings": [], "workaround": None, "stage": None, "ops": None}
    findings.update(opening.data)
    findings.update(cause.data)
    findings.update(explained=cause.explains, notes=notes)

    parts = [opening.text, _hidden_faults(findings["faults"], symptom), *cause.text.split(PARAGRAPH_BREAK)]
    parts += [_advice(findings, question), *notes]
    findings["paragraphs"] = [part for part in parts if part]
    summary = " ".join(findings["paragraphs"])
    return Explanation(
        case=row.case, cell=row.cell.id, mode=row.mode, against=row.against, summary=summary, findings=findings
    )


def _symptom_here(context: ExperimentContext, sides: Sides, row: Row) -> Symptom:
    """Judge the row again, on this machine."""
    outcome = context.judge(sides)
    if outcome.verdict in ("incomparable", "unsupported", "not-run"):
        raise Problem(f"the row is {outcome.verdict} when it is run again here: {outcome.reason}")

    if not row.comparison.accepted_by:
        return Symptom.of(outcome)
    not_accepted = {finding.name for finding in row.comparison.failing}
    return Symptom.of(outcome, accepted=failing(outcome) - not_accepted)


def _opening(question: Question, report: Report) -> Answer:
    """Say which row this is, and what shows in it."""
    row = question.row
    symptom = question.symptom

    text = report.title(row)
    if row.against == "baseline":
        baseline_id, _ = row.other
        text += f" [{report.results.labels[baseline_id]}]"
    text += f", in [{report.label(row.cell)}]: {row.verdict}"

    if symptom.verdict == row.verdict:
        text += "."
        wrong = row.wrong
    else:
        text += f" in the results, but {symptom.verdict} when run again here."
        wrong = ()

    ours, theirs = question.context.run_all(question.sides.both)
    comparison = describe(symptom.outcome, ours, theirs, row.against, row.comparison.accepted_by)
    if symptom.verdict in (*FAILING, "ran"):
        text += f" {sentences.detail(comparison, question.side_names, wrong)}"
    elif symptom.verdict != "identical":
        text += f" {sentences.figures(comparison.measures)}"

    faults = sorted(symptom.names) if symptom.verdict == "diverges" else []
    return Answer(text, {"verdict": row.verdict, "verdict_here": symptom.verdict, "faults": faults})


def _cause(question: Question) -> Answer:
    symptom = question.symptom
    if question.row.verdict in FAILING and symptom.verdict not in FAILING:
        return Answer("The failure does not show on this machine, so no experiment here can explain it.")
    if symptom.verdict == "ran":
        return Answer("So there is nothing to explain.")
    if symptom.verdict == "identical":
        return Answer("There is no difference to explain.")

    about_draws = {layer.name for layer in symptom.outcome.unlike_draws}
    if about_draws and symptom.names <= about_draws:
        return Answer("Those draws are the whole cause, since nothing else differs without them.", explains=True)

    is_beyond_tensorflow = any(setup.is_converted or setup.is_on_other_backend for setup in question.sides.both)
    experiments = EXPERIMENTS_BEYOND_TENSORFLOW if is_beyond_tensorflow else EXPERIMENTS
    found = combined(in_parallel(functools.partial(run_series, question), experiments, len(experiments)))
    if is_beyond_tensorflow and found.data.get("first_layer"):
        return dataclasses.replace(found, explains=True)
    if found.explains:
        return found
    admission = Answer(f"No switch that was tried explains this {symptom.noun}, so its cause is not known.")
    return combined([found, admission])


def run_series(question: Question, series: Sequence[Experiment]) -> Answer:
    """Run those of the experiments that apply, in turn, and join their answers."""
    for experiment in series:
        if experiment.applies(question):
            answer = experiment.run(question)
            question = dataclasses.replace(question, so_far=combined([question.so_far, answer]))
    return question.so_far


def _hidden_faults(faults: Sequence[str], symptom: Symptom) -> str:
    """Name the faults that the table missed. They come right after the opening, so that they are not buried."""
    if not faults or symptom.verdict == "diverges":
        return ""
    return f"There is a fault in {listed(faults)}."


def _advice(findings: dict[str, Any], question: Question) -> str:
    workaround = findings["workaround"]
    if not workaround:
        return ""

    code = ", ".join(f"`{line}`" for line in workaround.splitlines())
    if question.sides.against == "mode" and _other_side_is_worse(findings, question):
        _, theirs = question.side_names
        return f"This brings the two sides together, but it is {theirs} that is wrong here: {code}."
    if question.symptom.verdict in FAILING:
        return f"To work around it: {code}."
    return f"To bring the two sides together: {code}."


def _other_side_is_worse(findings: dict[str, Any], question: Question) -> bool:
    """Say whether the reference blames it, or it alone has a NaN or an infinity that float64 does not."""
    distances = findings.get("float64")
    return question.blames_theirs or bool(distances and distances["against"] is None and distances["row"] is not None)
