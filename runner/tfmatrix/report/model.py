"""What every format shows: the rows, a sentence for each finding, and notes."""

import collections
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tfmatrix.judge import rows as judging
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING, MEANINGS
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.report import sentences
from tfmatrix.report.sentences import both, counted, listed, ratio
from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Text from a case, or from someone else's results, must not steer a terminal."""
    return _CONTROL.sub("\ufffd", text)


@dataclass(frozen=True)
class Line:
    """One line of the table: a cell of one case, held against one thing, in each mode."""

    case: str
    cell: str
    against: str
    rows: dict[str, Row]


@dataclass(frozen=True)
class Paragraph:
    heading: str
    text: str
    fails: bool = False


class Report:
    def __init__(self, results: Results, rows: list[Row] | None = None) -> None:
        self.results = results
        self.rows = judging.judge(results) if rows is None else rows
        self.by_case: dict[str, list[Row]] = collections.defaultdict(list)
        for row in self.rows:
            self.by_case[row.case].append(row)
        self.modes = list(dict.fromkeys(row.mode for row in self.rows))
        self.cells = list({row.cell.id: row.cell for row in self.rows}.values())

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows)

    @property
    def judged_nothing(self) -> bool:
        return all(row.verdict in ("unsupported", "not-run") for row in self.rows)

    def label(self, cell: CellRecord) -> str:
        return self.results.labels[cell.id]

    def sides(self, row: Row) -> tuple[str, str]:
        if row.against == "baseline":
            return "this cell", "the baseline"
        return row.mode, "the reference" if row.other[1] == REFERENCE else row.other[1]

    def detail(self, row: Row) -> str:
        return sentences.detail(row.comparison, self.sides(row), row.wrong)

    def title(self, row: Row) -> str:
        if row.against in ("repeat", "same"):
            return f"{row.case}, {row.mode}" + (", SAME pairs" if row.against == "same" else "")
        return f"{row.case}, {row.mode} against {self.sides(row)[1]}"

    @staticmethod
    def word(row: Row) -> str:
        """The verdict as the table shows it: failures in capitals, so that they stand out without colour."""
        return row.verdict.upper() if row.fails else f"({row.verdict})" if row.comparison.accepted else row.verdict

    def lines(self) -> list[Line]:
        found: dict[tuple[str, str, str], Line] = {}
        for row in self.rows:
            kind = "mode" if row.against == "repeat" else row.against
            against = row.other[1] if kind == "mode" else "SAME" if kind == "same" else kind
            label = self.label(row.cell) + (
                " *" if row.cell.id == self.results.manifest.baseline and self.cells[1:] else ""
            )
            found.setdefault((row.case, row.cell.id, kind), Line(row.case, label, against, {})).rows[row.mode] = row
        return list(found.values())

    def legend(self) -> list[tuple[str, str]]:
        words = {self.word(row): row for row in sorted(self.rows, key=lambda row: list(MEANINGS).index(row.verdict))}
        entries = [
            (word, "a known failure that [[accept]] covers" if row.comparison.accepted else MEANINGS[row.verdict])
            for word, row in words.items()
        ]
        if self.cells[1:] and any(cell.id == self.results.manifest.baseline for cell in self.cells):
            entries.append(("*", "the baseline cell"))
        return entries

    def _kind(self, row: Row) -> tuple[object, ...]:
        """Equal for rows that one sentence can stand for."""
        comparison = row.comparison
        if comparison.reason and row.verdict != "incomparable":
            return row.case, row.verdict, row.fails, comparison.reason
        worst = comparison.failing[0].name if comparison.failing and row.fails else None
        if row.verdict == "unstable":
            return row.case, row.verdict, row.fails
        mode = row.mode if row.against == "mode" else None
        return row.case, row.verdict, row.fails, row.against, mode, row.wrong, worst, comparison.reason

    def _failed_arms(self, rows: list[Row]) -> dict[tuple[str, str], None]:
        places = (((row.cell.id, row.mode), row.other)[side] for row in rows for side in row.comparison.culprits)
        return dict.fromkeys(places)

    def _where(self, cells: list[str], case: str) -> str:
        every = {row.cell.id for row in self.by_case[case]}
        if set(cells) == every:
            return "in every cell" if len(every) > 1 else ""
        if len(cells) == len(every) - 1 > 2:
            return f"in every cell but [{self.results.labels[(every - set(cells)).pop()]}]"
        return "in " + listed([f"[{self.results.labels[cell]}]" for cell in cells], 6)

    def _paragraph(self, rows: list[Row]) -> Paragraph:
        first = next((row for row in rows if row.cell.id == self.results.manifest.baseline), rows[0])
        if arms := self._failed_arms(rows):  # one failure, however many rows carry it
            modes, cells = (list(dict.fromkeys(part)) for part in list(zip(*arms, strict=True))[::-1])
            where = self._where(cells, first.case)
            names = ("this arm", "this arm")
            text = (
                sentences.detail(first.comparison, names)
                .removeprefix("In this arm: ")
                .replace("In this arm, the", "The")
            )
            return Paragraph(
                f"{first.case}, {both(modes)}{where and ', '}{where}: {self.word(first)}", text, first.fails
            )
        cells, modes = list(dict.fromkeys(row.cell.id for row in rows)), list(dict.fromkeys(row.mode for row in rows))
        title = self.title(first).replace(f", {first.mode}", f", {both(modes)}", 1) if modes[1:] else self.title(first)
        where, text = self._where(cells, first.case), self.detail(first)
        if rows[1:] and first.comparison.findings:
            text += f" (Figures: {first.mode} in [{self.label(first.cell)}].)"
        return Paragraph(f"{title}{where and ', '}{where}: {self.word(first)}", text, first.fails)

    def findings(self) -> list[Paragraph]:
        """Failures first. Rows that tell the same story share a paragraph."""
        groups: dict[object, list[Row]] = collections.defaultdict(list)
        for row in self.rows:
            comparison = row.comparison
            drifts = comparison.drift is not None and any(comparison.drift.between)
            strays = row.verdict == "round-off" and comparison.measures.over_tolerance > 0
            if row.verdict not in ("identical", "round-off") or drifts or strays:
                groups[self._kind(row)].append(row)
        return sorted(map(self._paragraph, groups.values()), key=lambda paragraph: not paragraph.fails)

    def _determinism(self, rows: list[Row]) -> Iterator[str]:
        drifting = [
            row for row in rows if row.against == "mode" and row.comparison.drift and any(row.comparison.drift.between)
        ]
        if not drifting:
            return
        twins = [
            (on, off)
            for on in drifting
            for off in drifting
            if on.mode == off.mode
            and on.cell.axes["determinism"]
            and off.cell.axes == {**on.cell.axes, "determinism": False}
        ]
        if not twins:
            yield "to see whether op determinism changes the drift, add a [[cell]] with `determinism = true`"
        for on, off in twins[:1]:
            ends = [row.comparison.drift.between[-1] for row in (on, off) if row.comparison.drift]
            same = on.comparison.drift == off.comparison.drift
            yield (
                "op determinism "
                + ("changes nothing" if same else "does not close the gap")
                + (f": the modes end {ratio(ends[0])} apart with it, and {ratio(ends[1])} without")
            )

    @functools.cached_property
    def case_notes(self) -> dict[str, list[str]]:
        notes: dict[str, list[str]] = {}
        for case, rows in self.by_case.items():
            notes[case] = list(self._determinism(rows))
            if names := judging.always_none(self.results, case):
                notes[case].append(
                    f"None in every cell and mode: {listed(names, 8)}. That points at the code, not at TensorFlow: "
                    "if it is a gradient, no tape recorded a differentiable path to it, as when an inner gradient "
                    "is taken outside the outer tape"
                )
        return notes

    def notes_of(self, row: Row) -> list[str]:
        return [*row.notes, *self.case_notes[row.case]]

    def notes(self) -> list[Paragraph]:
        found = [Paragraph(self.label(cell), warning) for cell in self.cells for warning in cell.warnings]
        for case, rows in self.by_case.items():
            own = (note for row in rows for note in self.notes_of(row) if note not in row.cell.warnings)
            found += [Paragraph(case, note) for note in dict.fromkeys(own)]
        found += [Paragraph(f"{e.case}, {e.mode}, explained", e.summary) for e in self.results.manifest.explanations]
        used = [accept for row in self.rows for accept in row.comparison.accepted_by]
        complete = len(self.results.manifest.cells) == len(self.cells) and len(self.results.cases) == len(self.by_case)
        if complete and not any(row.verdict == "not-run" for row in self.rows):
            unused = (accept for accept in self.results.manifest.accept if accept not in used)
            found += [
                Paragraph("[[accept]]", f'the entry for {a.case} ("{a.reason}") matches no failure') for a in unused
            ]
        return [Paragraph(note.heading, sentences.sentence(note.text)) for note in found]

    def summary(self) -> str:
        failing = collections.Counter(row.verdict for row in self.rows if row.fails)
        judged = [row for row in self.rows if row.verdict != "unsupported"]
        accepted = sum(row.comparison.accepted for row in self.rows)
        if failing:
            kinds = ", ".join(f"{count} {verdict}" for verdict, count in failing.most_common())
            text = f"{failing.total()} of {counted(len(judged), 'row')} failed ({kinds})"
        else:
            text = f"No failure in {counted(len(judged), 'row')}"
        text += f"; {accepted} accepted." if accepted else "."
        seen = [
            visible
            for row in self.rows
            if row.verdict in AGREEING and row.against != "repeat"
            if (visible := row.comparison.measures.smallest_visible_fault)
        ]
        if seen:
            span = " to ".join(dict.fromkeys([ratio(min(seen)), ratio(max(seen))]))
            text += f" The smallest fault that a passing row could have seen: {span}."
        return ("Interrupted. " if self.results.manifest.interrupted else "") + text

    def machines(self) -> list[str]:
        """Where the cells ran, once for each kind of place."""
        found = []
        for cell in (cell for cell in self.cells if cell.machine):
            machine, backend = cell.machine, f"{cell.backend}{', emulated' if cell.emulated else ''}"
            found.append(f"{cell.axes['platform']}, {machine.get('cpu')}, {machine.get('cores')} cores, {backend}")
        return list(dict.fromkeys(found))
