"""Say what is known of a row about a converted model or another back end of Keras, without trying any switch."""

from tfmatrix.diagnose.experiments import Answer, Question
from tfmatrix.judge.verdicts import FAILING
from tfmatrix.report.projects import project_of
from tfmatrix.worker.shared.messages import Cause


def applies(question: Question) -> bool:
    return question.symptom.verdict in FAILING


def find(question: Question) -> Answer:
    setup = question.sides.theirs if question.blames_theirs else question.sides.ours
    evidence = question.context.run(setup).evidence

    other_cell, _ = question.row.other
    project = project_of(setup.mode, [question.row.cell, question.report.results.cells[other_cell]], evidence)
    if project is None:
        return Answer()

    names_its_op = evidence.cause in (Cause.CONVERTER.value, Cause.RUNTIME.value) and bool(evidence.op)
    return Answer(project.sentence(), {"project": project.name}, explains=names_its_op or evidence.runtime_keeps_state)
