"""What happened, in the words that the issue, the script and the command share."""

import collections

from tfmatrix.bug_report.subject import FAULTS, Subject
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
        return f"{row.case}: {row.mode} agrees with {_held_against(report, row)} but for round-off, in {where}"
    what = {
        "error": f"raises {subject.arm.evidence.exception}",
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
    ran = [row for row in report.rows if row.verdict in (*FAULTS, *AGREEING)]
    if subject.arm.evidence.exception in ("CaseError", "ModuleNotFoundError") and subject.case.kind != "script":
        return "This error is about the case or its matrix, so it is probably no bug in TensorFlow."
    if (
        subject.check == "error"
        and all(
            report.results.load(arm).evidence.status != "ok"
            for arm in report.results.manifest.arms
            if arm.mode in subject.case.modes
        )
        and ran[1:]
    ):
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
        detail = f"{' against '.join(report.sides(row))}: {detail}"
    found = [_title(report, subject), judgement(report, subject), detail, f"Seen with {seen}, on {place}.{packages}"]
    return list(filter(None, found))


def places(report: Report) -> tuple[list[str], list[str], list[str]]:
    """A line for each cell that fails, for each that agrees in some mode, and for each with rows that went unjudged."""
    by_cell = collections.defaultdict(list)
    for row in report.rows:
        by_cell[row.cell.id].append(row)
    failing, passing, unknown = [], [], []
    for rows in sorted(by_cell.values(), key=lambda rows: any(row.fails for row in rows)):
        label = report.label(rows[0].cell)
        # A row that only carries another arm's failure says nothing of its own arm.
        own = [row for row in rows if row.verdict == "unsupported" or row.comparison.culprits != (1,)]
        faults = [row for row in own if row.verdict in FAULTS]
        # Where a cell is sound in itself and the baseline is not, their difference is the baseline's fault.
        faults = [row for row in faults if row.against != "baseline" or not _is_baselines(report, row, faults)]
        bad = {row.mode: _failure(report, row) for row in reversed(faults)}
        unjudged = {row.mode: row.verdict for row in own if row.verdict not in (*FAULTS, *AGREEING)}
        good = dict.fromkeys(row.mode for row in rows if row.mode not in bad | unjudged)
        failing += [f"{label}: {'; '.join(reversed(bad.values()))}"] if bad else []
        passing += [f"{label}: {', '.join(good)}"] if good else []
        unknown += [f"{label}: {', '.join(f'{m} ({v})' for m, v in unjudged.items())}"] if unjudged else []
    return failing, passing, unknown


def _failure(report: Report, row: Row) -> str:
    against = f" from {_held_against(report, row)}" if row.verdict == "diverges" else ""
    return f"{row.mode} {row.verdict}{against}"


def _is_baselines(report: Report, row: Row, faults: list[Row]) -> bool:
    theirs = (r for r in report.rows if (r.cell.id, r.mode) == row.other)
    sound = all(fault.against == "baseline" or fault.mode != row.mode for fault in faults)
    return row.verdict == "diverges" and sound and any(r.verdict == "diverges" for r in theirs)


def nightly(report: Report) -> str:
    rows = [
        r
        for r in report.rows
        if r.cell.axes["tensorflow"] == "nightly" or "dev" in str(r.cell.in_effect.get("tensorflow"))
    ]
    if any(
        row.verdict in FAULTS
        and row.comparison.culprits != (1,)
        and not _is_baselines(report, row, [r for r in rows if r.verdict in FAULTS])
        for row in rows
    ):
        return "Yes"
    return "No: it does not show there" if any(row.verdict in (*AGREEING, *FAULTS) for row in rows) else "No: not tried"
