"""What every format shows: the rows of a run, with their grid, findings, notes and summary."""

import collections
import functools

from tfmatrix.judge.known import KnownDifference
from tfmatrix.judge.rows import Row, judge
from tfmatrix.report import findings, grid, known_words, notes, row_words, summary
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import distinct
from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results


class Report:
    """Gathers what there is to say about some rows. Without `rows`, it judges all of the results."""

    def __init__(self, results: Results, rows: list[Row] | None = None, path: str = "results") -> None:
        """`path` is what a command would call the results."""
        self.path = path
        if rows is None:
            rows = judge(results)
        self.results = results
        self.rows = rows
        self.modes = distinct(row.mode for row in rows)

        self.by_case: dict[str, list[Row]] = collections.defaultdict(list)
        cells_by_id = {}
        for row in rows:
            self.by_case[row.case].append(row)
            cells_by_id[row.cell.id] = row.cell
        self.cells = list(cells_by_id.values())

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows)

    @property
    def judged_nothing(self) -> bool:
        return all(row.verdict in ("unsupported", "not-run") for row in self.rows)

    # About one cell or one row.

    def label(self, cell: CellRecord) -> str:
        return self.results.labels[cell.id]

    @staticmethod
    def word(row: Row) -> str:
        return row_words.word(row)

    def sides(self, row: Row) -> tuple[str, str]:
        return row_words.sides(row)

    def title(self, row: Row) -> str:
        return row_words.title(row, row.mode)

    def detail(self, row: Row) -> str:
        return row_words.detail(row)

    def notes_of(self, row: Row) -> list[str]:
        about_known = map(known_words.note, known_words.in_any([row.comparison]))
        return [*about_known, *row.notes, *self.case_notes[row.case]]

    # About all the rows.

    def lines(self) -> list[grid.Line]:
        return grid.lines(self.results, self.rows)

    def legend(self) -> list[tuple[str, str]]:
        return grid.legend(self.results, self.rows)

    def findings(self) -> list[Paragraph]:
        about_rows = findings.paragraphs(self.results, self.rows, self.by_case)
        return [*about_rows, *map(known_words.paragraph, self.known())]

    def known(self) -> list[KnownDifference]:
        return known_words.in_any(row.comparison for row in self.rows)

    @functools.cached_property
    def case_notes(self) -> dict[str, list[str]]:
        return {case: notes.about_case(self.results, case, rows) for case, rows in self.by_case.items()}

    def notes(self) -> list[Paragraph]:
        return notes.paragraphs(self.results, self.cells, self.by_case, self.case_notes)

    def summary(self) -> str:
        of_rows = summary.of_rows(self.rows, interrupted=self.results.manifest.interrupted)
        return f"{of_rows} {summary.what_is_missing(self.results)}".strip()

    def machines(self) -> list[str]:
        return summary.machines(self.cells)
