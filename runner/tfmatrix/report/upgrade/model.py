"""What every format of `compare` shows: the changes, with their answer, findings, grid, packages and notes."""

from tfmatrix.judge.changes import Change, Changes
from tfmatrix.judge.known import KnownDifference
from tfmatrix.report import accept_entries, costs, known_words
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import distinct
from tfmatrix.report.upgrade import findings, grid, notes, packages, row_words, summary


class Upgrade:
    """Gathers what there is to say about two sides. `names` are those of the old side and the new side."""

    def __init__(self, changes: Changes, names: tuple[str, str]) -> None:
        self.changes = changes
        self.names = names
        self.rows = changes.rows
        self.modes = distinct(row.mode for row in self.rows)

    # About one row.

    @staticmethod
    def word(row: Change) -> str:
        return row_words.word(row)

    def detail(self, row: Change) -> str:
        return row_words.detail(self.changes, row)

    # About all the rows.

    @property
    def answer(self) -> str:
        """Is "safe", "not-safe" or "cannot-tell"."""
        return self.changes.answer

    @property
    def fails(self) -> bool:
        return self.changes.fails

    def summary(self) -> str:
        old_name, new_name = self.names
        return summary.in_a_sentence(self.changes, old_name, new_name)

    def sections(self) -> dict[str, list[Paragraph]]:
        return findings.sections(self.changes)

    def problems(self) -> dict[str, list[Paragraph]]:
        """Gives the sections without those about rows that agree or only ran."""
        return {title: found for title, found in self.sections().items() if title not in findings.ONLY_FOR_VERBOSE}

    def costs(self) -> list[str]:
        return costs.sentences(costs.of_changes(self.changes))

    def known(self) -> list[KnownDifference]:
        return known_words.in_any(row.comparison for row in self.rows)

    def accept_entries(self) -> str:
        """Gives the TOML that would cover what broke or changed. It is empty if nothing did."""
        return accept_entries.for_changes(self.changes)

    def lines(self) -> list[grid.Line]:
        return grid.lines(self.changes)

    def legend(self) -> list[tuple[str, str]]:
        return grid.legend(self.changes)

    def packages(self) -> list[packages.Difference]:
        return packages.differences(self.changes)

    def unpaired(self) -> list[notes.UnpairedCell]:
        return notes.unpaired(self.changes)

    def notes(self) -> list[str]:
        return notes.all_notes(self.changes)

    def tally(self) -> str:
        return summary.tally(self.rows)
