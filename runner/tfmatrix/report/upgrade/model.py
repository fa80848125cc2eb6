"""A comparison of two sides in plain words, for every format of `compare`."""

import collections
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from tfmatrix.judge.changes import GATING, MEANINGS, Change, Changes, Standing
from tfmatrix.judge.sides import Side
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report import sentences
from tfmatrix.report.model import Paragraph, Report
from tfmatrix.report.sentences import both, counted, listed, ratio, sentence
from tfmatrix.store.documents import CellRecord

_NAMES = ("the new side", "the old side")
_TITLES = {"broke": "What broke", "changed": "What changed", "unknown": "What is unknown", "fixed": "What was fixed"}
_VERBS = {"broke": "{} broke", "changed": "{} changed", "unknown": "{} could not be compared"}


@dataclass(frozen=True)
class Packages:
    """How two environments differ: each package with its old and new version, or None where a side lacks it."""

    title: str
    versions: dict[str, tuple[str | None, str | None]]


def _installed(cell: CellRecord) -> dict[str, str]:
    return {"python": cell.machine.get("python") or cell.axes["python"], **cell.packages}


class Upgrade:
    def __init__(self, changes: Changes, names: tuple[str, str]) -> None:
        self.changes, self.names, self.rows = changes, names, changes.rows
        self.modes = list(dict.fromkeys(row.mode for row in self.rows))
        self._reports = Report(changes.old.results, changes.old_rows), Report(changes.new.results, changes.new_rows)

    @staticmethod
    def word(row: Change) -> str:
        return row.change.upper() if row.fails else f"({row.change})" if row.accepted else row.change

    def cells(self, old: CellRecord | None, new: CellRecord | None) -> str:
        """A pair of cells. What their labels share at the end is said once."""
        before, after = (
            side.label(cell).split(", ") if cell else ["no cell"]
            for side, cell in ((self.changes.old, old), (self.changes.new, new))
        )
        if before == after or before[1:] == after[1:]:
            return ", ".join([" to ".join(dict.fromkeys((before[0], after[0]))), *after[1:]])
        return f"{', '.join(before)} to {', '.join(after)}"

    def lines(self) -> list[tuple[str, str, list[str]]]:
        """The case, the pair of cells, and a word for each mode."""
        found: dict[tuple[str, ...], tuple[str, str, list[str]]] = {}
        for row in self.rows:
            key = row.case, *(standing.cell.id if standing.cell else "" for standing in (row.old, row.new))
            line = found.setdefault(key, (row.case, self.cells(row.old.cell, row.new.cell), [""] * len(self.modes)))
            line[2][self.modes.index(row.mode)] = self.word(row)
        return list(found.values())

    def legend(self) -> list[tuple[str, str]]:
        ordered = sorted(self.rows, key=lambda row: list(MEANINGS).index(row.change))
        return list(
            {self.word(r): "covered by [[accept]]" if r.accepted else MEANINGS[r.change] for r in ordered}.items()
        )

    def _absence(self, row: Change, standing: Standing, side: Side, name: str) -> str:
        if standing.cell is None:
            return f"The {name} side has no such cell; run it there, or leave it out with --cell."
        if row.case not in side.results.cases:
            return f"The {name} side has no case {row.case}; run it there, or name the others with --case."
        if row.mode not in side.results.cases[row.case].modes:
            return f"The {name} side has no mode {row.mode}; run it there, or name the others with --mode."
        if standing.arm is None:
            return f"The {name} side's results do not hold this arm; run it, or merge in the shard that has it."
        reasons = [standing.arm.evidence.detail, *(failure.comparison.reason for failure in standing.failures)]
        return sentence(f"It did not run on the {name} side: {next(filter(None, reasons), 'no reason is recorded')}")

    def _failure(self, standing: Standing, side: int) -> str:
        """The first of a side's failures. What [[accept]] covers is said once, for the change as a whole."""
        row = max(standing.failures, key=lambda row: row.fails)
        plain = dataclasses.replace(row.comparison, accepted_by=[], drift=None)
        names = self._reports[side].sides(row)
        against = f"{names[0]} against {names[1]}: " if row.verdict == "diverges" and row.against != "same" else ""
        return against + sentences.detail(plain, names, row.wrong)

    def detail(self, row: Change) -> str:
        if row.comparison is None:
            sides = ((row.old, self.changes.old, "old"), (row.new, self.changes.new, "new"))
            return " ".join(self._absence(row, *side) for side in sides if not side[0].ran)
        parts = []
        if row.old.failures and row.new.failures and row.change == "same":
            parts.append(f"Both sides fail alike. {self._failure(row.new, 1)}")
        else:
            parts += [f"The new side fails. {self._failure(row.new, 1)}"] if row.new.failures else []
            parts += [f"The old side failed. {self._failure(row.old, 0)}"] if row.old.failures else []
        if row.comparison.verdict in (*AGREEING, "diverges", "incomparable") or not parts:
            between = sentences.detail(dataclasses.replace(row.comparison, accepted_by=[]), _NAMES)
            parts.append(f"New against old: {between}" if parts or row.change == "changed" else between)
        if reasons := "; ".join(dict.fromkeys(accept.reason for accept in row.accepted_by)):
            parts.append(sentence(f"{'Accepted' if row.accepted else 'Only a part is accepted'}: {reasons}"))
        return " ".join(parts)

    def _paragraphs(self, rows: list[Change]) -> list[Paragraph]:
        """Rows that tell one story share a paragraph, with the figures of the largest difference."""
        groups = collections.defaultdict(list)
        for row in rows:
            failures = [(failure.against, failure.verdict) for failure in row.old.failures + row.new.failures]
            story = (row.comparison.verdict, len(row.comparison.failing)) if row.comparison else self.detail(row)
            groups[row.case, row.fails, story, frozenset(verdict for _, verdict in failures)].append(row)
        found = []
        for group in groups.values():
            first = max(group, key=lambda row: row.comparison and row.comparison.measures.difference or 0)
            modes = both(list(dict.fromkeys(row.mode for row in group)))
            pairs = list(dict.fromkeys(f"[{self.cells(row.old.cell, row.new.cell)}]" for row in group))
            where = "" if len(self.changes.pairs) == 1 else f", in {listed(pairs)}"
            text = self.detail(first)
            if group[1:] and first.comparison and first.comparison.findings:
                text += f" (Figures: {first.mode}{where and f' in [{self.cells(first.old.cell, first.new.cell)}]'}.)"
            found.append(Paragraph(f"{first.case}, {modes}{where}: {self.word(first)}", text, first.fails))
        return found

    def sections(self) -> dict[str, list[Paragraph]]:
        found = {title: [row for row in self.rows if row.change == kind] for kind, title in _TITLES.items()}
        same = [row for row in self.rows if row.change == "same"]
        found["What fails on both sides"] = [row for row in same if row.new.failures]
        found["Amplified round-off"] = [
            row for row in same if not row.new.failures and row.comparison and row.comparison.verdict == "amplified"
        ]
        return {title: self._paragraphs(rows) for title, rows in found.items() if rows}

    def packages(self) -> list[Packages]:
        """Once for each pair of environments."""
        found: dict[str, Packages] = {}
        for old, new in self.changes.pairs:
            if old and new and old.packages and new.packages:
                before, after = _installed(old), _installed(new)
                names = sorted(name for name in before | after if before.get(name) != after.get(name))
                versions = {name: (before.get(name), after.get(name)) for name in names}
                title = " to ".join(dict.fromkeys(cell.name or cell.axes["tensorflow"] for cell in (old, new)))
                found.setdefault(repr(versions), Packages(title, versions))
        return [packages for packages in found.values() if packages.versions]

    def unpaired(self) -> list[tuple[str, str]]:
        """The side and the label of each cell that has no row, for want of a partner."""
        sides = (("old", self.changes.old), ("new", self.changes.new))
        return [
            (name, side.label(cell))
            for index, (name, side) in enumerate(sides)
            for cell in side.cells
            if all(pair[index] is not cell for pair in self.changes.pairs)
        ]

    def _notes(self) -> Iterator[str]:
        for name in ("old", "new"):
            if labels := [f"[{label}]" for side, label in self.unpaired() if side == name]:
                yield f"Not compared, since only the {name} side has such a cell: {listed(labels, 8)}"
        yield from (f"{row.case}: {note}" for row in self.rows for note in row.notes)
        for old, new in self.changes.pairs:
            cpus = [cell.machine.get("cpu") for cell in (old, new) if cell and cell.machine]
            if len(set(cpus)) == 2:
                yield f"The sides ran on different CPUs: {cpus[0]} and {cpus[1]}"
        for side in (self.changes.old, self.changes.new):
            yield from (f"{side.label(cell)}: {warning}" for cell in side.cells for warning in cell.warnings)
        for accept, covers_old in self.changes.idle_accepts():
            how = "matches no failure on the new side; it can go with the old one" if covers_old else "matches nothing"
            yield f'The [[accept]] entry for {accept.case} ("{accept.reason}") {how}'

    def notes(self) -> list[str]:
        return list(map(sentence, dict.fromkeys(self._notes())))

    def answer(self) -> str:
        """One sentence that can stand alone."""

        def cases(kind: str, fails: bool) -> str:
            return listed(list(dict.fromkeys(r.case for r in self.rows if (r.change, r.fails) == (kind, fails))), 3)

        bad = [_VERBS[kind].format(cases(kind, True)) for kind in GATING if cases(kind, True)]
        accepted = sum(row.accepted for row in self.rows)
        parts = bad or [f"nothing {'else ' if accepted else ''}broke or changed in {counted(len(self.rows), 'row')}"]
        if accepted and not bad:
            parts.insert(0, f"[[accept]] covers {counted(accepted, 'difference')}")
        parts += [f"{cases('fixed', False)} got fixed"] if cases("fixed", False) else []
        if lasting := list(dict.fromkeys(r.case for r in self.rows if r.change == "same" and r.new.failures)):
            parts.append(f"{listed(lasting, 3)} still {'fail' if lasting[1:] else 'fails'} as before")
        if unpaired := self.unpaired():
            parts.append(f"{counted(len(unpaired), 'cell')} had no partner and went uncompared")
        known = any(row.fails and row.change != "unknown" for row in self.rows)
        word = "is not safe" if known else "is undecided" if bad else "looks safe"
        return f"Going from {self.names[0]} to {self.names[1]} {word}: {'; '.join(parts)}."

    def tally(self) -> str:
        counts = collections.Counter(row.change for row in self.rows)
        text = f"{counted(len(self.rows), 'row')}: {', '.join(f'{counts[k]} {k}' for k in MEANINGS if counts[k])}."
        passing = (row.comparison.measures for row in self.rows if row.comparison and row.change == "same")
        if seen := [measures.smallest_visible_fault for measures in passing if measures.smallest_visible_fault]:
            span = " to ".join(dict.fromkeys(map(ratio, (min(seen), max(seen)))))
            text += f" The smallest change that a `same` row could have seen: {span}."
        return text
