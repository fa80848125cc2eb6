"""What happened, in the words that the issue, the script and the command share."""

import collections

from tfmatrix.bug_report.reported_row import FAULTS, Subject
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report.model import Report
from tfmatrix.report.sentences import counted

_WHY_NOT = {
    "identical": "every tensor has the same bits",
    "round-off": "the difference is round-off. It is within the tolerance, and floating-point sums that are taken "
    "in another order are expected to differ so",
    "amplified": "the difference is round-off, amplified by the computation. It reshuffles when the inputs are moved "
    "in their last bits, where a fault would stay",
}


def _held_against(report: Report, row: Row) -> str:
    if row.against == "baseline":
        return f"[{report.results.labels[row.other[0]]}]"
    return {"same": "its own SAME pair", "repeat": "a second run"}.get(row.against) or report.sides(row)[1]


def _title(report: Report, subject: Subject) -> str:
    row, where = subject.row, f"[{report.label(subject.cell)}]"
    if not subject.is_fault:
        how = "bit for bit" if row.verdict == "identical" else "but for round-off"
        return f"{row.case}: {row.mode} agrees with {_held_against(report, row)} {how}, in {where}"
    exception = subject.arm.evidence.exception
    what = {
        "error": "fails" if exception in ("CaseError", "") else f"raises {exception}",
        "crash": "crashes",
        "repeat": "gives other values on each run",
    }.get(subject.check, f"differs from {_held_against(report, row)}")
    return f"{row.case}: {subject.mode} {what}, in {where}"


def judgement(report: Report, subject: Subject) -> str:
    """What the reader should know before filing, if anything."""
    if not subject.is_fault:
        others = [row for row in report.rows if row.verdict in (*FAULTS, "not-run", "incomparable")]
        rest = (
            f" That says nothing of the {counted(len(others), 'row')} that failed or went unjudged." if others else ""
        )
        return f"This is not a bug: {_WHY_NOT[subject.row.verdict]}.{rest}"
    if subject.row.comparison.accepted:
        rounded = sum(row.verdict in AGREEING[1:] for row in report.rows)
        rest = (
            f" In {counted(rounded, 'other row')} the difference is round-off, which is not a bug." if rounded else ""
        )
        return f"This difference is known: [[accept]] covers it.{rest}"
    if subject.arm.evidence.exception in ("CaseError", "ModuleNotFoundError") and subject.case.kind != "script":
        return "This error is about the case or its matrix, so it is probably no bug in TensorFlow."
    arms = (report.results.load(arm) for arm in report.results.manifest.arms if arm.mode in subject.case.modes)
    ran = [arm.evidence.status for arm in arms if arm.evidence.status in ("ok", "error", "crash")]
    if ran[1:] and set(ran) == {"error"}:
        return "It raises in every cell and mode that ran, which often points at the code rather than at TensorFlow."
    return ""


def paragraphs(report: Report, subject: Subject) -> list[str]:
    """A title, and then the finding."""
    cell, row = subject.cell, subject.row
    versions = {"TensorFlow": cell.in_effect.get("tensorflow"), "Keras": cell.in_effect.get("keras")}
    versions["Python"] = cell.machine.get("python")
    seen = ", ".join(f"{name} {version}" for name, version in versions.items() if version) or cell.axes["tensorflow"]
    place = cell.axes["platform"] + (" (emulated)" if cell.emulated else "")
    packages = f" It also had {', '.join(cell.axes['packages'])}." if cell.axes["packages"] else ""
    detail = report.detail(row)
    if row.verdict == "diverges" and row.against != "same":
        detail = f"{' against '.join(report.sides(row)).capitalize()}: {detail}"
    found = [_title(report, subject), judgement(report, subject), detail, f"Seen with {seen}, on {place}.{packages}"]
    return list(filter(None, found))


def _own_faults(report: Report) -> list[Row]:
    """The failures that lie with a row's own arm, and not with the arm that it is held against."""
    faults = [row for row in report.rows if row.verdict in FAULTS and row.comparison.culprits != (1,)]
    unsound = {(row.cell.id, row.mode) for row in faults if row.against != "baseline"}
    return [row for row in faults if row.against != "baseline" or row.other not in unsound]


def places(report: Report) -> tuple[list[str], list[str], list[str]]:
    """A line for each cell that fails, for each that passes in some mode, and for each with rows that went unjudged."""
    bad: dict[str, dict[str, str]] = collections.defaultdict(dict)
    unjudged: dict[str, dict[str, str]] = collections.defaultdict(dict)
    good: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for row in _own_faults(report):
        against = f" from {_held_against(report, row)}" if row.verdict == "diverges" else ""
        bad[row.cell.id].setdefault(row.mode, f"{row.mode} {row.verdict}{against}")
    for row in report.rows:
        if row.verdict not in (*FAULTS, *AGREEING) and row.comparison.culprits != (1,):
            unjudged[row.cell.id].setdefault(row.mode, f"{row.mode} ({row.verdict})")
    for row in sorted(report.rows, key=lambda row: bool(bad[row.cell.id])):
        if row.mode not in bad[row.cell.id] | unjudged[row.cell.id]:
            good[row.cell.id][row.mode] = row.mode

    def lines(cells: dict[str, dict[str, str]]) -> list[str]:
        return [f"{report.results.labels[cell]}: {', '.join(modes.values())}" for cell, modes in cells.items() if modes]

    return lines(bad), lines(good), lines(unjudged)


def nightly(report: Report) -> str:
    cells = {cell.id for cell in report.cells if "dev" in str(cell.in_effect.get("tensorflow"))}
    if any(row.cell.id in cells for row in _own_faults(report)):
        return "Yes"
    tried = any(row.cell.id in cells and row.verdict in AGREEING for row in report.rows)
    return "No: it does not show there" if tried else "No: not tried"
