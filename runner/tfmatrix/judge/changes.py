"""What became of each case and mode between two sides: same, changed, broke, fixed or unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting
from tfmatrix.judge.comparison import Comparison, describe
from tfmatrix.judge.pairs import OURS, THEIRS, Outcome, judge_pair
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
GATING = ("broke", "changed", "unknown")  # these fail the comparison, unless they are accepted
_NO_EVIDENCE = ("not-run", "unsupported")

# An old cell and a new one. A None stands beside a cell that should have had a partner.
CellPair = tuple[CellRecord | None, CellRecord | None]


@dataclass(frozen=True)
class Standing:
    """One case and mode on one side. It has no cell if only the other side has such a cell."""

    cell: CellRecord | None
    arm: LoadedArm | None
    failures: list[Row]  # of its rows within the cell, accepted or not

    @property
    def ran(self) -> bool:
        if self.arm is None or self.arm.evidence.status in _NO_EVIDENCE:
            return False
        return all(row.verdict != "not-run" for row in self.failures)


@dataclass(frozen=True)
class Change:
    case: str
    mode: str
    old: Standing
    new: Standing
    change: str  # a key of MEANINGS
    comparison: Comparison | None = None  # of the new arm against the old one
    notes: tuple[str, ...] = ()
    accepted_by: tuple[Accept, ...] = ()
    fails: bool = True

    @property
    def accepted(self) -> bool:
        return self.change in GATING and not self.fails


class Changes:
    """The change of each case and mode in each pair of cells. Only the new side's [[accept]] counts."""

    def __init__(
        self, old: Side, new: Side, pairs: Sequence[CellPair], cases: Sequence[str], modes: Sequence[str] = ()
    ) -> None:
        self.old = old
        self.new = new
        self.pairs = pairs
        self.cases = cases

        self.new_rows = judge(new.results)
        if old.results is new.results:
            self.old_rows = self.new_rows
        else:
            self.old_rows = judge(old.results)
        self._old_standings = _Standings(old, self.old_rows)
        self._new_standings = _Standings(new, self.new_rows)

        self.rows: list[Change] = []
        for case in cases:
            self.rows += self._changes_of(case, modes)

    @property
    def fails(self) -> bool:
        return any(row.fails for row in self.rows)

    def _changes_of(self, case: str, wanted_modes: Sequence[str]) -> Iterator[Change]:
        records = [side.results.cases[case] for side in (self.new, self.old) if case in side.results.cases]
        modes = []
        for record in records:
            modes += record.modes
        if wanted_modes:
            modes = [mode for mode in modes if mode in wanted_modes]

        for old_cell, new_cell in self.pairs:
            for mode in dict.fromkeys(modes):
                old = self._old_standings.find(case, old_cell, mode)
                new = self._new_standings.find(case, new_cell, mode)
                # What can exist on neither side, such as a SavedModel's eager mode, is no row.
                if _can_exist(old) or _can_exist(new):
                    yield _change(case, mode, old, new, self.new.results.manifest.accept, records[0].limit)

    def idle_accepts(self) -> list[tuple[Accept, bool]]:
        """List the entries that cover no failure outside the old side, each with whether it covers one there."""
        old_cell_ids = set()
        if self.old.results is self.new.results:
            old_cell_ids = {cell.id for cell in self.old.cells}

        used_on_old_side: list[Accept] = []
        used_elsewhere: list[Accept] = []
        for change in self.rows:
            used_elsewhere += change.accepted_by
        for row in self.new_rows:
            other_cell_id, _ = row.other
            if row.cell.id in old_cell_ids or other_cell_id in old_cell_ids:
                used_on_old_side += row.comparison.accepted_by
            else:
                used_elsewhere += row.comparison.accepted_by

        # An entry for a case that did not run everywhere may yet be needed.
        unfinished = self._unfinished_cases()
        idle = []
        for accept in self.new.results.manifest.accept:
            may_be_needed = any(accepting.is_about_case(accept, case) for case in unfinished)
            if accept not in used_elsewhere and not may_be_needed:
                idle.append((accept, accept in used_on_old_side))
        return idle

    def _unfinished_cases(self) -> set[str]:
        without_rows = set(self.new.results.cases) - {row.case for row in self.new_rows}
        return without_rows | {row.case for row in self.new_rows if row.verdict == "not-run"}


class _Standings:
    """Looks up how each arm of one side fared within its own cell."""

    def __init__(self, side: Side, rows: Sequence[Row]) -> None:
        self._results = side.results
        self._failures: dict[tuple[str, str, str], list[Row]] = {}
        for row in rows:
            if row.against != "baseline" and row.verdict in FAILING:
                self._failures.setdefault((row.case, row.cell.id, row.mode), []).append(row)

    def find(self, case: str, cell: CellRecord | None, mode: str) -> Standing:
        if cell is None:
            return Standing(cell=None, arm=None, failures=[])

        arm = self._results.find(case, cell.id, mode)
        return Standing(cell, arm, failures=self._failures.get((case, cell.id, mode), []))


def _can_exist(standing: Standing) -> bool:
    if standing.cell is None:
        return False
    return standing.arm is None or standing.arm.evidence.status != "unsupported"


def _change(
    case: str, mode: str, old: Standing, new: Standing, accepts: Sequence[Accept], limit: float | None
) -> Change:
    if old.arm is None or new.arm is None or not old.ran or not new.ran:
        return Change(case, mode, old, new, "unknown")

    outcome = judge_pair(new.arm, old.arm, limit)
    change = _classify(old, new, outcome, _is_same_failure(old.arm, new.arm, outcome))
    if change not in GATING:
        comparison = describe(outcome, new.arm, old.arm, "baseline")
        return Change(case, mode, old, new, change, comparison, outcome.notes, fails=False)

    # A failure that is new, or that is of a new kind, needs an entry of its own. That entry then also covers the
    # change in the values that it names.
    new_failures = _new_failures(old, new, outcome)
    for_new_failures: list[Accept] = []
    for row in new_failures:
        for_new_failures += row.comparison.accepted_by

    candidates = _accepts_between(case, mode, old, new, accepts) + for_new_failures
    comparison = describe(outcome, new.arm, old.arm, "baseline", candidates)
    used = tuple(accept for accept in accepts if accept in for_new_failures or accept in comparison.accepted_by)

    fails = comparison.fails or any(row.fails for row in new_failures) or not used
    return Change(case, mode, old, new, change, comparison, outcome.notes, accepted_by=used, fails=fails)


def _classify(old: Standing, new: Standing, outcome: Outcome, is_same_failure: bool) -> str:
    verdicts = [row.verdict for row in old.failures + new.failures]
    if outcome.verdict == "incomparable" or "incomparable" in verdicts:
        return "unknown"
    if new.failures and not old.failures:
        return "broke"
    if old.failures and not new.failures:
        return "fixed"
    if outcome.verdict in AGREEING or is_same_failure:
        return "same"
    return "changed"


def _is_same_failure(old: LoadedArm, new: LoadedArm, outcome: Outcome) -> bool:
    if outcome.verdict == "unstable":
        both_are_unstable = outcome.culprits == (OURS, THEIRS)
        return both_are_unstable and all(finding.verdict != "diverges" for finding in outcome.findings)

    before = old.evidence
    after = new.evidence
    if before.status == "ok":
        return False
    # The wording of an error changes from release to release, so only its class counts.
    return before.status == after.status and before.exception == after.exception


def _new_failures(old: Standing, new: Standing, outcome: Outcome) -> list[Row]:
    """List the new side's failing rows that the old side did not have. If no tensors were compared, all count."""
    if not outcome.findings:
        return new.failures

    known = {(row.against, row.verdict) for row in old.failures}
    return [row for row in new.failures if (row.against, row.verdict) not in known]


def _accepts_between(case: str, mode: str, old: Standing, new: Standing, accepts: Sequence[Accept]) -> list[Accept]:
    """List the entries that apply to a difference between the two cells. They may name either cell."""
    cells = [standing.cell for standing in (old, new) if standing.cell]
    found = []
    for accept in accepts:
        if any(accepting.applies(accept, case, mode, "baseline", cell.selectable) for cell in cells):
            found.append(accept)
    return found
