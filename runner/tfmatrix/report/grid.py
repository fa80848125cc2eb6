"""The grid of verdicts and its legend, which the terminal and Markdown share."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import MEANINGS, ORDER
from tfmatrix.report import row_words
from tfmatrix.store.results import Results

HOW_TO_READ = "A mode that is held against itself was run twice. Capitals fail the run."
_BASELINE_MARK = "*"


@dataclass(frozen=True)
class Line:
    """One line of the grid: a cell of one case, compared with one thing, in each mode."""

    case: str
    cell: str  # its label
    against: str
    rows: dict[str, Row]  # by mode


def lines(results: Results, rows: Sequence[Row]) -> list[Line]:
    marked_cell = _marked_cell(results, rows)

    found: dict[tuple[str, str, str], Line] = {}
    for row in rows:
        key = (row.case, row.cell.id, row_words.shown_against(row))
        if key not in found:
            label = results.labels[row.cell.id]
            if row.cell.id == marked_cell:
                label += f" {_BASELINE_MARK}"
            found[key] = Line(case=row.case, cell=label, against=_against(row), rows={})
        found[key].rows[row.mode] = row
    return list(found.values())


def legend(results: Results, rows: Sequence[Row]) -> list[tuple[str, str]]:
    """Lists each word that the grid uses with its meaning, from the best verdict to the worst."""
    meanings = {}
    for row in sorted(rows, key=lambda row: ORDER.index(row.verdict)):
        if row.comparison.accepted:
            meanings[row_words.word(row)] = "a known failure that [[accept]] covers"
        else:
            meanings[row_words.word(row)] = MEANINGS[row.verdict]

    if _marked_cell(results, rows) is not None:
        meanings[_BASELINE_MARK] = "the baseline cell"
    return list(meanings.items())


def _against(row: Row) -> str:
    against = row_words.shown_against(row)
    if against == "mode":
        return row_words.other_mode(row)
    if against == "same":
        return "SAME"
    return against


def _marked_cell(results: Results, rows: Sequence[Row]) -> str | None:
    """Gives the id of the baseline, if the grid shows it among other cells."""
    shown = {row.cell.id for row in rows}
    if len(shown) > 1 and results.manifest.baseline in shown:
        return results.manifest.baseline
    return None
