"""What happened, in the words that the issue, the script and the command share."""

import collections
from dataclasses import dataclass

from tfmatrix.bug_report.reported_row import FAULTS, Check, Subject, blames_other_arm, runs_as_written
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import PASSING
from tfmatrix.plan import axes
from tfmatrix.report.model import Report
from tfmatrix.report.phrases import counted
from tfmatrix.report.projects import versions_beside_tensorflow
from tfmatrix.store.documents import CellRecord

_WHY_NO_FAULT = {
    "ran": "no value was compared, so a wrong one would not show",
    "identical": "every tensor has the same bits",
    "round-off": "the difference is round-off. It is within the tolerance, and floating-point sums that are taken "
    "in another order are expected to differ so",
    "amplified": "the difference is round-off, amplified by the computation. It reshuffles when the inputs are moved "
    "in their last bits, where a fault would stay",
}
_BROKEN_RULE = "CaseError"  # the exception of a case that breaks a rule of tfmatrix
_EXCEPTIONS_ABOUT_THE_CASE = (_BROKEN_RULE, "ModuleNotFoundError")


def paragraphs(report: Report, subject: Subject) -> list[str]:
    """Give a title, and then the finding."""
    found = [
        _title(report, subject),
        _judgement(report, subject),
        _detail(report, subject.row),
        _where_seen(subject.cell, subject.mode),
        subject.project.sentence() if subject.project and subject.is_fault else "",
    ]
    return [paragraph for paragraph in found if paragraph]


def _other_side(report: Report, row: Row) -> str:
    against = Check(row.against)
    if against is Check.BASELINE:
        cell, _ = row.other
        return f"[{report.results.labels[cell]}]"
    if against is Check.SAME:
        return "its own SAME pair"
    if against is Check.REPEAT:
        return "a second run"
    _, theirs = report.sides(row)
    return theirs


def _title(report: Report, subject: Subject) -> str:
    row = subject.row
    where = f"[{report.label(subject.cell)}]"
    if subject.is_fault:
        return f"{row.case}: {subject.mode} {_symptom(report, subject)}, in {where}"

    if subject.check is Check.RUN:
        return f"{row.case}: {row.mode} ends normally, and no value was compared, in {where}"

    how = "bit for bit" if row.verdict == "identical" else "but for round-off"
    return f"{row.case}: {row.mode} agrees with {_other_side(report, row)} {how}, in {where}"


def _symptom(report: Report, subject: Subject) -> str:
    if subject.check is Check.ERROR:
        exception = subject.arm.evidence.exception
        if not exception or exception == _BROKEN_RULE:
            return "fails"
        return f"raises {exception}"
    if subject.check is Check.CRASH:
        return "crashes"
    if subject.check is Check.REPEAT:
        return "gives other values on each run"
    return f"differs from {_other_side(report, subject.row)}"


def _judgement(report: Report, subject: Subject) -> str:
    """Say what the reader should know before filing, if anything."""
    if not subject.is_fault:
        words = f"No fault seen: {_WHY_NO_FAULT[subject.row.verdict]}."
        others = [row for row in report.rows if row.verdict in (*FAULTS, "not-run", "incomparable")]
        if others:
            words += f" That says nothing of the {counted(len(others), 'row')} that failed or went unjudged."
        return words

    if subject.row.comparison.accepted:
        words = "This difference is known: [[accept]] covers it."
        rounded = [row for row in report.rows if row.verdict in ("round-off", "amplified")]
        if rounded:
            words += f" In {counted(len(rounded), 'other row')} the difference is round-off, with no fault seen."
        return words

    if subject.arm.evidence.exception in _EXCEPTIONS_ABOUT_THE_CASE and not runs_as_written(subject.case):
        return "This error is about the case or its matrix, so it is probably no bug in TensorFlow."
    if not subject.project and _raises_everywhere(report, subject):
        return "It raises in every cell and mode that ran, which often points at the code rather than at TensorFlow."
    return ""


def _raises_everywhere(report: Report, subject: Subject) -> bool:
    statuses: collections.Counter[str] = collections.Counter()
    for arm in report.results.manifest.arms:
        if arm.mode in subject.case.modes:
            statuses[report.results.load(arm).evidence.status] += 1
    return statuses["error"] > 1 and not statuses["ok"] and not statuses["crash"]


def _detail(report: Report, row: Row) -> str:
    detail = report.detail(row)
    if row.verdict == "diverges" and Check(row.against) is not Check.SAME:
        sides = " against ".join(report.sides(row))
        return f"{sides.capitalize()}: {detail}"
    return detail


def _where_seen(cell: CellRecord, mode: str) -> str:
    versions = {
        "TensorFlow": cell.in_effect.get("tensorflow"),
        "Keras": cell.in_effect.get("keras"),
        **versions_beside_tensorflow(cell, mode),
        "Python": cell.machine.get("python"),
    }
    known = [f"{name} {version}" for name, version in versions.items() if version]
    software = ", ".join(known) or cell.axes[axes.TENSORFLOW.name]

    platform = cell.axes[axes.PLATFORM.name]
    if cell.emulated:
        platform += " (emulated)"

    words = f"Seen with {software}, on {platform}."
    packages = cell.axes[axes.PACKAGES.name]
    if packages:
        words += f" It also had {', '.join(packages)}."
    return words


def _own_faults(report: Report) -> list[Row]:
    """List the failures that lie with a row's own arm, and not with the arm that it is compared with."""
    faults = [row for row in report.rows if row.verdict in FAULTS and not blames_other_arm(row)]
    faulty_arms = {(row.cell.id, row.mode) for row in faults if Check(row.against) is not Check.BASELINE}

    found = []
    for row in faults:
        has_faulty_baseline = Check(row.against) is Check.BASELINE and row.other in faulty_arms
        if not has_faulty_baseline:
            found.append(row)
    return found


@dataclass(frozen=True, kw_only=True)
class Places:
    """A line for each cell that fails, for each that passes in some mode, and for each with rows that went unjudged."""

    failing: list[str]
    passing: list[str]
    unjudged: list[str]


_WordsByCellAndMode = dict[str, dict[str, str]]


def places(report: Report) -> Places:
    failing: _WordsByCellAndMode = collections.defaultdict(dict)
    for row in _own_faults(report):
        words = f"{row.mode} {row.verdict}"
        if row.verdict == "diverges":
            words += f" from {_other_side(report, row)}"
        failing[row.cell.id].setdefault(row.mode, words)

    unjudged: _WordsByCellAndMode = collections.defaultdict(dict)
    for row in report.rows:
        if row.verdict not in (*FAULTS, *PASSING) and not blames_other_arm(row):
            unjudged[row.cell.id].setdefault(row.mode, f"{row.mode} ({row.verdict})")

    passing: _WordsByCellAndMode = collections.defaultdict(dict)
    sound_cells_first = sorted(report.rows, key=lambda row: bool(failing[row.cell.id]))
    for row in sound_cells_first:
        if row.mode in failing[row.cell.id] or row.mode in unjudged[row.cell.id]:
            continue
        if row.verdict == "ran":
            passing[row.cell.id].setdefault(row.mode, f"{row.mode} (it ran; no value was compared)")
        else:
            passing[row.cell.id][row.mode] = row.mode

    return Places(failing=_lines(report, failing), passing=_lines(report, passing), unjudged=_lines(report, unjudged))


def _lines(report: Report, cells: _WordsByCellAndMode) -> list[str]:
    lines = []
    for cell, words_by_mode in cells.items():
        if words_by_mode:
            lines.append(f"{report.results.labels[cell]}: {', '.join(words_by_mode.values())}")
    return lines


def nightly(report: Report) -> str:
    """Answer the form's question whether the bug shows on a nightly build."""
    cells = {cell.id for cell in report.cells if "dev" in str(cell.in_effect.get("tensorflow"))}
    if any(row.cell.id in cells for row in _own_faults(report)):
        return "Yes"
    if any(row.cell.id in cells and row.verdict in PASSING for row in report.rows):
        return "No: it does not show there"
    return "No: not tried"
