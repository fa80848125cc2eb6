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
    return Results(results.manifest.model_copy(update={"cases": [case], "arms": arms}), results.shelf)


def _rank(row: Row, results: Results, cell_was_named: bool) -> tuple[object, ...]:
    # A difference between versions is for `bisect` to follow up, so it yields to rows that have a switch to find.
    crosses_versions = results.cells[row.other[0]].axes["tensorflow"] != row.cell.axes["tensorflow"]
    if row.fails and (cell_was_named or not crosses_versions):
        tier = 0
    else:
        tier = 1 if row.verdict == "amplified" and not crosses_versions else 2 if row.fails else 3
    both_stopped = len(row.comparison.culprits) == 2 and row.verdict != "unstable"
    own = row.cell.id != results.manifest.baseline
    return (
        tier,
        row.verdict == "identical",
        row.against not in ("mode", "baseline"),
        both_stopped,
        _INTEREST.index(row.verdict),
        AGAINST.index(row.against),
        own,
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
    return min(judged, key=lambda row: _rank(row, results, bool(cell)))
