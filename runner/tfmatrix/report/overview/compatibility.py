"""The compatibility table: what happened to each case in each configuration, in ordinary words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfmatrix.judge import unchecked
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING, FAILING, ORDER
from tfmatrix.report.overview.problem_words import Told
from tfmatrix.report.phrases import counted, distinct

_SAME = "same"
_ROUND_OFF = "round-off"
_ONLY_RAN = "ran, nothing compared"
_ONLY_REPEATS = "repeats itself"
_NOT_FINITE = "only NaN or infinity"
_NO_BASELINE = "works; no baseline to match"
_IMPOSSIBLE = "not possible"
_NOT_ASKED = "not run"

MEANINGS = {
    _SAME: "the same bits in every comparison",
    _ROUND_OFF: "it differs only in the way that rounding explains",
    _ONLY_RAN: "it ended normally, but gave no value to compare",
    _ONLY_REPEATS: "there was nothing to compare it with but a second run",
    _IMPOSSIBLE: "this configuration cannot exist, or cannot run this case",
}

# With more lines than this, those that read alike become one.
_MOST_LINES = 12
_MOST_COLUMNS = 6


@dataclass(frozen=True)
class Entry:
    words: str
    fails: bool = False
    is_accepted: bool = False
    row: Row | None = field(default=None, compare=False)  # the one to look at first


@dataclass(frozen=True)
class Line:
    name: str
    entries: tuple[Entry, ...]

    @property
    def fails(self) -> bool:
        return any(entry.fails for entry in self.entries)


@dataclass(frozen=True)
class Table:
    noun: str  # what a line is: "case" or "configuration"
    heads: list[str]
    lines: list[Line]

    def turned(self, noun: str) -> "Table":
        """Gives the same table with lines and columns swapped."""
        lines = []
        for place, head in enumerate(self.heads):
            lines.append(Line(head, tuple(line.entries[place] for line in self.lines)))
        return Table(noun, [line.name for line in self.lines], lines)

    def for_a_page(self) -> "Table":
        """Gives the table in the way that suits Markdown and HTML, which have no fixed width."""
        if len(self.heads) > max(_MOST_COLUMNS, len(self.lines)):
            return self.turned("configuration").folded()
        return self.folded()

    def folded(self) -> "Table":
        """Makes one line of many that pass and read alike."""
        if len(self.lines) <= _MOST_LINES:
            return self

        names_by_entries: dict[tuple[Entry, ...], list[str]] = {}
        for line in self.lines:
            if not line.fails:
                names_by_entries.setdefault(line.entries, []).append(line.name)

        lines = [line for line in self.lines if line.fails]
        for entries, names in names_by_entries.items():
            lines.append(Line(names[0] if len(names) == 1 else counted(len(names), self.noun), entries))
        return Table(self.noun, self.heads, lines)


def entry_for(cell_id: str, rows: Sequence[Row], told: Sequence[Told]) -> Entry:
    """`rows` and `told` are those of one case."""
    here = [each for each in told if cell_id in each.problem.cell_ids]
    failing = [each for each in here if each.problem.fails]
    own_rows = [row for row in rows if row.cell.id == cell_id]
    worst = max(own_rows, key=badness, default=None)

    if failing:
        return Entry("; ".join(distinct(each.entry for each in failing)), fails=True, row=worst)
    if here:
        return Entry(f"{here[0].entry} (accepted)", is_accepted=True, row=worst)
    return Entry(_how_it_passes(own_rows, rows), row=worst)


def badness(row: Row) -> tuple[bool, bool, int]:
    """Gives a key that sorts the unsupported rows first, and the failing ones last."""
    return row.fails, row.verdict != "unsupported", ORDER.index(row.verdict)


def _how_it_passes(own_rows: Sequence[Row], all_rows: Sequence[Row]) -> str:
    verdicts = {row.verdict for row in own_rows}
    if not own_rows:
        return _NOT_ASKED
    if verdicts == {"unsupported"}:
        return _IMPOSSIBLE
    if not verdicts & set(AGREEING):
        return _ONLY_RAN
    if unchecked.only_not_finite(own_rows):
        return _NOT_FINITE

    against_baseline = [row for row in own_rows if row.against == "baseline" and row.verdict != "unsupported"]
    if against_baseline and all(row.verdict in FAILING for row in against_baseline):
        return _NO_BASELINE
    if all(row.against == "repeat" for row in all_rows):
        return _ONLY_REPEATS
    if verdicts & (set(AGREEING) - {"identical"}):
        return _ROUND_OFF
    return _SAME


def by_case(heads: Mapping[str, str], rows: Mapping[str, Sequence[Row]], told: Mapping[str, Sequence[Told]]) -> Table:
    """`heads` are by the id of their cell, and the other two by case."""
    lines = []
    for case, rows_of_case in rows.items():
        lines.append(Line(case, tuple(entry_for(cell_id, rows_of_case, told[case]) for cell_id in heads)))
    return Table("case", list(heads.values()), lines)
