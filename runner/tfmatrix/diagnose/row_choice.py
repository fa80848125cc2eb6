"""Pick the row to explain."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.bug_report.reported_row import tensorflow_version
from tfmatrix.errors import Problem, nearest
from tfmatrix.judge.pairs import OURS, THEIRS
from tfmatrix.judge.rows import Row
from tfmatrix.plan.matching import parse_selector, selects
from tfmatrix.plan.schema import AGAINST
from tfmatrix.plan.versions import release
from tfmatrix.report.model import Report
from tfmatrix.report.phrases import distinct
from tfmatrix.store.documents import CaseRecord
from tfmatrix.store.results import Results

# The verdicts that can be explained, the most telling first.
_EXPLAINABLE = ("diverges", "error", "crash", "unstable", "amplified", "round-off", "identical", "ran")


@dataclass(frozen=True, kw_only=True)
class ChosenRow:
    row: Row
    report: Report  # of the row's case alone
    path: Path  # of the results: a folder or a zip

    @property
    def other_failures(self) -> int:
        """The count of the case's other rows that fail."""
        return len([row for row in self.report.rows if row.fails and row is not self.row])


def of_one_case(results: Results, name: str) -> Results:
    """Cut the results down to one case, since judging the others would be wasted."""
    case = _case_called(name, results)
    arms = [arm for arm in results.manifest.arms if arm.case == case.name]
    return Results(results.manifest.model_copy(update={"cases": [case], "arms": arms}), results.store)


def _case_called(name: str, results: Results) -> CaseRecord:
    names_with_arms = {arm.case for arm in results.manifest.arms}
    known = []
    for case in results.manifest.cases:
        if case.name not in names_with_arms:
            continue
        if name in (case.name, case.entry):
            return case
        known.append(case.name)
    raise Problem(f"--case {name} is not in the results; {nearest(name, known)}")


def choose(report: Report, *, mode: str | None, cells: Sequence[str], against: str | None) -> Row:
    """Return the most telling of the rows that the flags leave."""
    selector = parse_selector(cells)
    rows = [row for row in report.rows if selects(selector, row.cell.selectable)]
    if not rows:
        raise Problem(f"--cell {' '.join(cells)} matches no cell of the case; `tfmatrix report` shows them")

    rows = _narrowed(rows, "mode", mode)
    rows = _narrowed(rows, "against", against)

    explainable = [row for row in rows if row.verdict in _EXPLAINABLE]
    if not explainable:
        raise Problem(f"the row is {rows[0].verdict}, so it has nothing to explain: {rows[0].comparison.reason}")
    return min(explainable, key=functools.partial(_rank, baseline=report.results.manifest.baseline))


def _narrowed(rows: list[Row], field: str, wanted: str | None) -> list[Row]:
    """Keep the rows that have the wanted value in a field. The flag has the field's name."""
    if wanted is None:
        return rows

    kept = [row for row in rows if getattr(row, field) == wanted]
    if not kept:
        known = distinct(getattr(row, field) for row in rows)
        raise Problem(f"--{field} {wanted} matches no row of {rows[0].case}; {nearest(wanted, known)}")
    return kept


def _rank(row: Row, baseline: str) -> tuple[object, ...]:
    """Put failures first and amplified rows next, and among those the rows whose sides can be brought together."""
    return (
        not row.fails,
        not row.fails and row.verdict != "amplified",
        row.verdict == "ran",
        row.verdict == "identical",
        _has_no_sound_side(row),
        row.against not in ("mode", "baseline"),
        _EXPLAINABLE.index(row.verdict),
        AGAINST.index(row.against),
        _age(row),
        row.cell.id != baseline,
    )


def _age(row: Row) -> list[int]:
    """A fault within one cell is best explained on the newest version, which a bug report will be about."""
    if not row.fails or row.against == "baseline":
        return []
    return [-number for number in release(tensorflow_version(row.cell))]


def _has_no_sound_side(row: Row) -> bool:
    if row.verdict == "unstable":
        return False
    return row.against == "repeat" or set(row.comparison.culprits) == {OURS, THEIRS}
