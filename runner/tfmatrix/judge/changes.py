"""What became of each case and mode between two sides: same, changed, broke, fixed or unknown."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting
from tfmatrix.judge.comparison import Comparison, describe
from tfmatrix.judge.pairs import Outcome, judge_pair
from tfmatrix.judge.rows import Row, judge
from tfmatrix.judge.sides import Side
from tfmatrix.judge.verdicts import AGREEING, FAILING
from tfmatrix.store.documents import Accept, CellRecord
from tfmatrix.store.results import LoadedArm

MEANINGS = {
    "broke": "the new side fails, and the old side did not",
    "changed": "old and new differ by more than round-off, or fail in different ways",
    "unknown": "a side did not run, or the two cannot be compared",
    "fixed": "the old side failed, and the new side does not",
    "same": "the same but for round-off, or the same failure",
}
GATING = ("broke", "changed", "unknown")
_NO_EVIDENCE = ("not-run", "unsupported")


@dataclass(frozen=True)
class Standing:
    """One case and mode on one side. It has no cell if only the other side has such a cell."""

    cell: CellRecord | None
    arm: LoadedArm | None
    failures: list[Row]  # of its rows within the cell, accepted or not

    @property
    def ran(self) -> bool:
        complete = all(row.verdict != "not-run" for row in self.failures)
        return self.arm is not None and self.arm.evidence.status not in _NO_EVIDENCE and complete


@dataclass(frozen=True)
class Change:
    case: str
    mode: str
    old: Standing
    new: Standing
    change: str
    comparison: Comparison | None = None  # of the new arm against the old one
    notes: tuple[str, ...] = ()
    accepted_by: tuple[Accept, ...] = ()
    fails: bool = True

    @property
    def accepted(self) -> bool:
        return self.change in GATING and not self.fails


def _same_failure(old: LoadedArm, new: LoadedArm, outcome: Outcome) -> bool:
    if outcome.verdict == "unstable":
        return len(outcome.culprits) == 2 and all(finding.verdict != "diverges" for finding in outcome.findings)
    before, after = old.evidence, new.evidence  # the wording of an error changes from release to release
    return before.status != "ok" and (before.status, before.exception) == (after.status, after.exception)


def _kind(old: Standing, new: Standing, outcome: Outcome, same_failure: bool) -> str:
    if "incomparable" in (outcome.verdict, *(row.verdict for row in old.failures + new.failures)):
        return "unknown"
    if bool(old.failures) != bool(new.failures):
        return "broke" if new.failures else "fixed"
    return "same" if outcome.verdict in AGREEING or same_failure else "changed"


def _change(
    case: str, mode: str, old: Standing, new: Standing, accepts: Sequence[Accept], limit: float | None
) -> Change:
    if not (old.ran and new.ran and old.arm and new.arm):
        return Change(case, mode, old, new, "unknown")
    outcome = judge_pair(new.arm, old.arm, limit)
    kind = _kind(old, new, outcome, _same_failure(old.arm, new.arm, outcome))
    cells = [standing.cell.selectable for standing in (old, new) if standing.cell]
    between = [a for a in accepts if any(accepting.applies(a, case, mode, "baseline", cell) for cell in cells)]
    # A failure that is new, or that is of a new kind, needs an entry of its own. That entry then also covers the
    # change in the values that it names.
    known = {(row.against, row.verdict) for row in old.failures} if outcome.findings else set()
    fresh = [row for row in new.failures if (row.against, row.verdict) not in known]
    own = [accept for row in fresh for accept in row.comparison.accepted_by]
    comparison = describe(outcome, new.arm, old.arm, "baseline", between + own if kind in GATING else ())
    used = [accept for accept in accepts if accept in own or accept in comparison.accepted_by]
    fails = kind in GATING and (comparison.fails or any(row.fails for row in fresh) or not used)
    return Change(case, mode, old, new, kind, comparison, outcome.notes, tuple(used) if kind in GATING else (), fails)


class Changes:
    """A pair with a None is a cell that should have had a partner. Only the new side's [[accept]] counts."""

    def __init__(
        self,
        old: Side,
        new: Side,
        pairs: Sequence[tuple[CellRecord | None, CellRecord | None]],
        cases: Sequence[str],
        modes: Sequence[str] = (),
    ) -> None:
        self.old, self.new, self.pairs, self.cases = old, new, pairs, cases
        self.new_rows = judge(new.results)
        self.old_rows = self.new_rows if old.results is new.results else judge(old.results)
        self._failures = [_failures_by_arm(rows) for rows in (self.old_rows, self.new_rows)]
        self.rows = [change for case in cases for change in self._of_case(case, modes)]

    def _of_case(self, case: str, wanted: Sequence[str]) -> Iterator[Change]:
        records = [side.results.cases[case] for side in (self.new, self.old) if case in side.results.cases]
        modes = dict.fromkeys(mode for record in records for mode in record.modes if not wanted or mode in wanted)
        for pair in self.pairs:
            for mode in modes:
                old, new = (
                    Standing(cell, side.results.find(case, cell.id, mode), failures[case, cell.id, mode])
                    if cell
                    else Standing(None, None, [])
                    for side, cell, failures in zip((self.old, self.new), pair, self._failures, strict=True)
                )
                # What can exist on neither side, such as a SavedModel's eager mode, is no row.
                if not all(s.arm and s.arm.evidence.status == "unsupported" for s in (old, new) if s.cell):
                    yield _change(case, mode, old, new, self.new.results.manifest.accept, records[0].limit)

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows)

    def idle_accepts(self) -> list[tuple[Accept, bool]]:
        """The entries that cover no failure outside the old side, each with whether it covers one there."""
        retired = {cell.id for cell in self.old.cells} if self.old.results is self.new.results else set()
        used: dict[bool, list[Accept]] = {True: [], False: [a for row in self.rows for a in row.accepted_by]}
        for row in self.new_rows:
            used[bool(retired & {row.cell.id, row.other[0]})] += row.comparison.accepted_by
        # An entry for a case that did not run everywhere may yet be needed.
        ran = {row.case for row in self.new_rows} - {row.case for row in self.new_rows if row.verdict == "not-run"}
        open_cases = self.new.results.cases.keys() - ran
        return [
            (accept, accept in used[True])
            for accept in self.new.results.manifest.accept
            if accept not in used[False] and not any(accepting.names(accept, case) for case in open_cases)
        ]


def _failures_by_arm(rows: Sequence[Row]) -> dict[tuple[str, str, str], list[Row]]:
    found = collections.defaultdict(list)
    for row in rows:
        if row.against != "baseline" and row.verdict in FAILING:
            found[row.case, row.cell.id, row.mode].append(row)
    return found
