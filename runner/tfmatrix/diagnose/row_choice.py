"""Pick the row to explain."""

from collections.abc import Sequence

from tfmatrix.errors import Problem, nearest
from tfmatrix.judge.rows import Row
from tfmatrix.plan.matching import parse_selector, selects
from tfmatrix.plan.schema import AGAINST
from tfmatrix.store.results import Results

_INTEREST = ("diverges", "error", "crash", "unstable", "amplified", "round-off", "identical")


def of_one_case(results: Results, name: str) -> Results:
    """Judging the other cases would be wasted."""
    ran = [case for case in results.manifest.cases if any(arm.case == case.name for arm in results.manifest.arms)]
    case = next((case for case in ran if name in (case.name, case.entry)), None)
    if case is None:
        raise Problem(f"--case {name} is not in the results; {nearest(name, (case.name for case in ran))}")
    arms = [arm for arm in results.manifest.arms if arm.case == case.name]
    return Results(results.manifest.model_copy(update={"cases": [case], "arms": arms}), results.store)


def _rank(row: Row, baseline: str) -> tuple[int, ...]:
    """Failures, then amplified rows; and among those, the rows whose two sides an experiment can bring together."""
    both_stopped = row.verdict != "unstable" and (len(row.comparison.culprits) == 2 or row.against == "repeat")
    return (
        0 if row.fails else 1 if row.verdict == "amplified" else 2,
        row.verdict == "identical",
        both_stopped,
        row.against not in ("mode", "baseline"),
        _INTEREST.index(row.verdict),
        AGAINST.index(row.against),
        row.cell.id != baseline,
    )


def choose(results: Results, rows: Sequence[Row], mode: str | None, cell: Sequence[str], against: str | None) -> Row:
    selector = parse_selector(cell)
    rows = [row for row in rows if selects(selector, row.cell.selectable)]
    if not rows:
        raise Problem(f"--cell {' '.join(cell)} matches no cell of the case; `tfmatrix report` shows them")
    for key, wanted in (("mode", mode), ("against", against)):
        known = dict.fromkeys(getattr(row, key) for row in rows)
        if wanted and wanted not in known:
            raise Problem(f"--{key} {wanted} matches no row of {rows[0].case}; {nearest(wanted, known)}")
        rows = [row for row in rows if wanted in (None, getattr(row, key))]
    judged = [row for row in rows if row.verdict in _INTEREST]
    if not judged:
        raise Problem(f"the row is {rows[0].verdict}, so it has nothing to explain: {rows[0].comparison.reason}")
    return min(judged, key=lambda row: _rank(row, results.manifest.baseline))
