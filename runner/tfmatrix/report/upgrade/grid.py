"""The grid of changes and its legend, which the terminal and Markdown share."""

from dataclasses import dataclass

from tfmatrix.judge.changes import MEANINGS, Change, Changes, Standing
from tfmatrix.report.upgrade import row_words


@dataclass(frozen=True)
class Line:
    """One line of the grid: a case in one pair of cells, in each mode."""

    case: str
    cells: str  # the label of the pair
    rows: dict[str, Change]  # by mode


def lines(changes: Changes) -> list[Line]:
    found: dict[tuple[str, str, str], Line] = {}
    for row in changes.rows:
        key = (row.case, _cell_id(row.old), _cell_id(row.new))
        if key not in found:
            found[key] = Line(case=row.case, cells=row_words.cells(changes, row), rows={})
        found[key].rows[row.mode] = row
    return list(found.values())


def legend(changes: Changes) -> list[tuple[str, str]]:
    """Lists each word that the grid uses with its meaning, from the worst change to the best."""
    order = list(MEANINGS)
    meanings = {}
    for row in sorted(changes.rows, key=lambda row: order.index(row.change)):
        if row.accepted:
            meanings[row_words.word(row)] = "covered by [[accept]]"
        else:
            meanings[row_words.word(row)] = MEANINGS[row.change]

    same = [row for row in changes.rows if row.change == "same"]
    if same and all(row.comparison and row.comparison.verdict == "ran" for row in same):
        meanings["same"] = "neither side raised an error, and no value was compared"
    return list(meanings.items())


def _cell_id(standing: Standing) -> str:
    if standing.cell is None:
        return ""
    return standing.cell.id
