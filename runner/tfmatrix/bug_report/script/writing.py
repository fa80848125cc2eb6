"""The steps from a reported row to reproduce.py and the files that go beside it."""

from dataclasses import dataclass

from tfmatrix.bug_report.privacy import REMOVED, Privacy
from tfmatrix.bug_report.reported_row import Subject, is_captured
from tfmatrix.bug_report.script import (
    arrays,
    capture,
    case_code,
    given,
    given_data,
    joining,
    literals,
    same_draws,
    watching,
)
from tfmatrix.bug_report.script.case_code import CaseCode
from tfmatrix.bug_report.script.given_data import Data
from tfmatrix.plan import axes, modes
from tfmatrix.report.phrases import both, counted
from tfmatrix.report.projects import versions_beside_tensorflow
from tfmatrix.store.results import Results

ARRAYS = "reproduce.npz"
_EXIT_STATUS = "Exit status: 1 if the difference shows, 0 if not, 2 if the script could not check."


@dataclass(frozen=True, kw_only=True)
class Script:
    text: str
    case: str  # the case's own code
    beside: dict[str, bytes]
    holds: list[str]  # in words: the data that is in it or beside it
    lacks: list[str]
    recorded: list[str]  # the blobs of the full tensors that it quotes


def write(results: Results, subject: Subject, privacy: Privacy, about: list[str]) -> Script:
    """Write the script for a row. `about` are the paragraphs of its docstring."""
    watches = watching.watches(subject)
    case = case_code.read(subject, results.store, watches)
    data = given_data.gather(subject, results.store, watches, privacy)

    values = given.work_out(results, subject, case, watches, data)
    text = joining.script_text(literals.docstring(about, _how_to_run(subject)), values, case.source)

    beside = dict(case.beside)
    if subject.needs_worker:
        beside[capture.FILE] = capture.archive(subject, watches, results.store)
    else:
        beside.update(same_draws.beside_script(values.model))
    for_file = data.for_file()
    if for_file:
        beside[ARRAYS] = arrays.as_npz(for_file)

    return Script(
        text=text,
        case=case.code,
        beside=beside,
        holds=_holds(subject, data),
        lacks=_lacks(subject, case, data),
        recorded=_quoted_blobs(subject, data),
    )


def _how_to_run(subject: Subject) -> str:
    packages = ["TensorFlow", "numpy", *versions_beside_tensorflow(subject.cell, subject.mode)]
    return f"Run it with {both(packages)}. {_EXIT_STATUS}"


def _holds(subject: Subject, data: Data) -> list[str]:
    where = f"in {ARRAYS}" if data.is_fixture_in_file else "inline"
    found = []
    if is_captured(subject.case) and subject.arm.fixture and subject.mode != modes.SCRIPT:
        found.append(f"one batch of the script's data and its weights, in {capture.FILE}")
    elif subject.needs_worker and subject.arm.fixture and subject.mode != modes.SCRIPT:
        found.append(f"the fixture, in {capture.FILE}")
    for group in (data.inputs, data.weights):
        if group.values:
            found.append(f"the fixture's {group.name}, {counted(len(group.values), 'tensor')}, {where}")
    if data.recorded.values:
        found.append(f"the other cell's values of {', '.join(data.recorded.values)}")
    return found


def _lacks(subject: Subject, case: CaseCode, data: Data) -> list[str]:
    found = [f"the file {place}" for place in case.lacking]
    for name, value in subject.cell.axes[axes.ENV.name].items():
        if value == REMOVED:
            found.append(f"the value of {name}, which may be a secret; set it before you run the script")
    if case.kind.is_captured:
        found.append(f"any large or private file that the script reads; add those to {case_code.FILES}/")
    if data.lacks_fixture:
        found.append("the fixture's bytes")
    return found


def _quoted_blobs(subject: Subject, data: Data) -> list[str]:
    theirs = subject.other.evidence
    quoted = {tensor.runs[0].digest for name, tensor in theirs.tensors.items() if name in data.recorded.values}
    return sorted(theirs.full_tensors() & quoted)
