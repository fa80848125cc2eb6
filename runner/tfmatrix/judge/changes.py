"""What became of each case and mode between two sides: same, changed, broke, fixed or unknown."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting, cost, known, runtimes
from tfmatrix.judge.closer import judge_closely
from tfmatrix.judge.comparison import Comparison, describe
from tfmatrix.judge.cost import CostChange
from tfmatrix.judge.failures import have_same_cause
from tfmatrix.judge.pairs import OURS, THEIRS, Outcome, judge_repeat
from tfmatrix.judge.rows import Row, judge
from tfmatrix.judge.sides import Side
from tfmatrix.judge.verdicts import AGREEING, FAILING, PASSING, Finding
from tfmatrix.plan.axes import KERAS_BACKEND
from tfmatrix.plan.keras_backends import KERAS_BACKENDS
from tfmatrix.plan.modes import MODES, SCRIPT, is_converted
from tfmatrix.store.documents import Accept, CellRecord, Cost
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names

MEANINGS = {
    "broke": "the new side fails, and the old side did not",
    "changed": "old and new differ by more than round-off, or fail in different ways",
    "unknown": "a side did not run, the case works on neither, or the two cannot be compared",
    "fixed": "the old side failed, and the new side does not",
    "same": "the same but for round-off, or the same failure",
}
GATING = ("broke", "changed", "unknown")  # these fail the comparison, unless they are accepted
# The answers for a whole comparison.
SAFE = "safe"
NOT_SAFE = "not-safe"
CANNOT_TELL = "cannot-tell"

_NO_EVIDENCE = ("not-run", "unsupported")

# An old cell and a new one. A None stands beside a cell that should have had a partner.
_STOPS_ON_BOTH_SIDES = (
    "the run to the script's end stops on both sides, so the rest of the script was not tried; "
    "if it works for you, the cause may be that its training was cut short"
)

CellPair = tuple[CellRecord | None, CellRecord | None]


@dataclass(frozen=True)
class Standing:
    """One case and mode on one side. It has no cell if only the other side has such a cell."""

    cell: CellRecord | None
    arm: LoadedArm | None
    failures: list[Row]  # of its rows within the cell, accepted or not
    cost: Cost | None = None
    first_mode: LoadedArm | None = None  # the arm that it failed against, if that is another mode's

    @property
    def ran(self) -> bool:
        if self.arm is None or self.arm.evidence.status in _NO_EVIDENCE:
            return False
        return all(row.verdict != "not-run" for row in self.failures)

    @property
    def worked(self) -> bool:
        """Whether the arm came to its end with values that its repeat confirms, if it has any."""
        return self.arm is not None and judge_repeat(self.arm).verdict in PASSING


@dataclass(frozen=True)
class BothSides:
    """One case and mode in one pair of cells."""

    case: str
    mode: str
    old: Standing
    new: Standing


@dataclass(frozen=True)
class Change(BothSides):
    change: str  # a key of MEANINGS
    comparison: Comparison | None = None  # of the new arm against the old one
    notes: tuple[str, ...] = ()
    accepted_by: tuple[Accept, ...] = ()
    fails: bool = True
    worked_nowhere: bool = False  # of its case, in any mode and on either side

    @property
    def cost(self) -> CostChange | None:
        if self.old.cell is None or self.new.cell is None:
            return None
        return cost.between(self.old.cell, self.old.cost, self.new.cell, self.new.cost)

    @property
    def fail_alike(self) -> bool:
        """Whether the failures of the two sides, if both have any, are the same."""
        if self.worked_nowhere and self.old.arm and self.new.arm:
            return have_same_cause(self.old.arm.evidence, self.new.arm.evidence)
        return self.change == "same"

    @property
    def compared_values(self) -> bool:
        if self.comparison is None:
            return False
        if self.comparison.verdict in AGREEING:
            return not self.comparison.is_mostly_not_finite
        return self.comparison.verdict == "diverges"

    @property
    def accepted(self) -> bool:
        return self.change in GATING and not self.fails


class Changes:
    """The change of each case and mode in each pair of cells. Only the new side's [[accept]] counts."""

    def __init__(
        self,
        old: Side,
        new: Side,
        pairs: Sequence[CellPair],
        cases: Sequence[str],
        modes: Sequence[str] = (),
        needed_modes: Sequence[str] = (),
    ) -> None:
        self.old = old
        self.new = new
        self.pairs = pairs
        self.cases = cases
        self._needed_modes = needed_modes

        self.new_rows = judge(new.results)
        if old.results is new.results:
            self.old_rows = self.new_rows
        else:
            self.old_rows = judge(old.results)
        self._old_standings = _Standings(old, self.old_rows)
        self._new_standings = _Standings(new, self.new_rows)

        self.rows: list[Change] = []
        self.unsupported: list[BothSides] = []  # what can exist on neither side or back end, and so is no row
        for case in cases:
            self._add_case(case, modes)

    @property
    def fails(self) -> bool:
        return any(row.fails or self.is_too_costly(row) for row in self.rows)

    def is_too_slow(self, row: Change) -> bool:
        return row.cost is not None and row.cost.step.is_past(self.new.results.manifest.max_slowdown)

    def is_too_large(self, row: Change) -> bool:
        return row.cost is not None and row.cost.memory.is_past(self.new.results.manifest.max_memory_growth)

    def is_too_costly(self, row: Change) -> bool:
        return self.is_too_slow(row) or self.is_too_large(row)

    @property
    def answer(self) -> str:
        """Say whether going from the old side to the new is safe. That takes some value that was compared."""
        failing = {row.change for row in self.rows if row.fails}
        if failing - {"unknown"} or any(map(self.is_too_costly, self.rows)):
            return NOT_SAFE
        if failing or not any(row.compared_values for row in self.rows):
            return CANNOT_TELL
        return SAFE

    def _add_case(self, case: str, wanted_modes: Sequence[str]) -> None:
        records = [side.results.cases[case] for side in (self.new, self.old) if case in side.results.cases]
        modes = []
        for record in records:
            modes += record.modes

        everywhere = list(self._both_sides(case, list(dict.fromkeys(modes))))
        worked_nowhere = _worked_nowhere(everywhere)
        for sides in everywhere:
            if wanted_modes and sides.mode not in wanted_modes:
                continue
            can_exist = _is_mode_of_both_backends(sides) and (_can_exist(sides.old) or _can_exist(sides.new))
            if can_exist or sides.mode in self._needed_modes:
                self.rows.append(_change(sides, self.new.results.manifest.accept, records[0].limit, worked_nowhere))
            else:  # such as a SavedModel's eager mode
                self.unsupported.append(sides)

    def _both_sides(self, case: str, modes: Sequence[str]) -> Iterator[BothSides]:
        for old_cell, new_cell in self.pairs:
            for mode in modes:
                old = self._old_standings.find(case, old_cell, mode)
                new = self._new_standings.find(case, new_cell, mode)
                yield BothSides(case, mode, old, new)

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
            if accept not in used_elsewhere and not may_be_needed and not known.is_only_for_harmless(accept):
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
        failures = self._failures.get((case, cell.id, mode), [])
        if arm and arm.evidence.status == "ok":
            failures = [row for row in failures if not _is_first_modes_failure(row)]

        first_mode = None
        for row in failures:
            if row.against == "mode" and arm and is_converted(mode):
                first_mode = runtimes.counterpart_of(arm)
            elif row.against == "mode":
                first_mode = self._results.find(case, *row.other)

        stored = self._results.arms.get((case, cell.id, mode))
        return Standing(cell, arm, failures, stored.cost if stored else None, first_mode)


def _is_first_modes_failure(row: Row) -> bool:
    """Say whether a row fails only because the first mode does, which has a change of its own."""
    if row.against != "mode" or row.comparison.culprits != (THEIRS,) or row.verdict == "not-run":
        return False
    return all(finding.verdict != "diverges" for finding in row.comparison.findings)


def _worked_nowhere(everywhere: Sequence[BothSides]) -> bool:
    """A script that ran to its end does not make up for a step that fails in every mode."""
    of_the_step = [sides for sides in everywhere if sides.mode != SCRIPT]
    return not any(sides.old.worked or sides.new.worked for sides in of_the_step or everywhere)


def _can_exist(standing: Standing) -> bool:
    if standing.cell is None:
        return False
    return standing.arm is None or standing.arm.evidence.status != "unsupported"


def _is_mode_of_both_backends(sides: BothSides) -> bool:
    """Code that moves to another back end of Keras is not run in a mode that this lacks, so nothing is unknown."""
    cells = [standing.cell for standing in (sides.old, sides.new) if standing.cell]
    backends = [KERAS_BACKENDS.get(cell.axes[KERAS_BACKEND.name]) for cell in cells]
    return sides.mode not in MODES or all(backend.has_mode(sides.mode) for backend in backends if backend)


def _change(sides: BothSides, accepts: Sequence[Accept], limit: float | None, worked_nowhere: bool) -> Change:
    case = sides.case
    mode = sides.mode
    old = sides.old
    new = sides.new
    if old.arm is None or new.arm is None or not old.ran or not new.ran:
        return Change(case, mode, old, new, "unknown")

    outcome = judge_closely(new.arm, old.arm, limit)
    assert old.cell and new.cell
    outcome = known.recognise(outcome, known.ArmInCell(new.arm, new.cell), known.ArmInCell(old.arm, old.cell), limit)
    notes = tuple(dict.fromkeys([*new.arm.evidence.notes, *old.arm.evidence.notes, *outcome.notes]))

    worked_nowhere = worked_nowhere and not old.worked and not new.worked
    is_same_failure = _is_same_failure(old.arm, new.arm, outcome)
    if mode == SCRIPT and is_same_failure and not worked_nowhere:
        change = "unknown"
        notes += (_STOPS_ON_BOTH_SIDES,)
    elif worked_nowhere:
        change = "unknown"
    elif mode == SCRIPT and outcome.verdict == "error" and not old.failures and not new.failures:
        change = "broke" if outcome.culprits == (OURS,) else "fixed"  # a failure that the script keeps quiet
    else:
        change = _classify(old, new, outcome, is_same_failure)

    beside_the_fix = _changed_beside_the_fix(old, new.arm, outcome, limit)
    if change == "fixed" and beside_the_fix:
        change = "changed"
        outcome = _with_only(beside_the_fix, outcome)

    if change not in GATING:
        comparison = describe(outcome, new.arm, old.arm, "baseline")
        return Change(case, mode, old, new, change, comparison, notes, fails=False)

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
    return Change(case, mode, old, new, change, comparison, notes, used, fails, worked_nowhere)


def _classify(old: Standing, new: Standing, outcome: Outcome, is_same_failure: bool) -> str:
    verdicts = [row.verdict for row in old.failures + new.failures]
    if outcome.verdict == "incomparable" or "incomparable" in verdicts:
        return "unknown"
    if new.failures and not old.failures:
        return "broke"
    if old.failures and not new.failures:
        return "fixed"
    if outcome.verdict in PASSING or is_same_failure:
        return "same"
    return "changed"


def _is_same_failure(old: LoadedArm, new: LoadedArm, outcome: Outcome) -> bool:
    if outcome.verdict == "unstable":
        both_are_unstable = outcome.culprits == (OURS, THEIRS)
        return both_are_unstable and all(finding.verdict != "diverges" for finding in outcome.findings)

    return have_same_cause(old.evidence, new.evidence)


def _changed_beside_the_fix(old: Standing, new: LoadedArm, outcome: Outcome, limit: float | None) -> list[Finding]:
    """List the tensors that differ between the sides, other than by the mending of the old side's failure."""
    failed = set()
    for row in old.failures:
        for finding in row.comparison.findings:
            if finding.verdict in FAILING:
                failed.update(names.members(finding.name))

    # Where two modes disagreed, a value that is like neither is a change. So is a layer that now draws otherwise.
    failed -= {layer.name for layer in outcome.unlike_draws}
    if failed and old.first_mode:
        against_first_mode = judge_closely(new, old.first_mode, limit)
        failed -= {finding.name for finding in against_first_mode.findings if finding.verdict == "diverges"}
    return [finding for finding in outcome.findings if finding.verdict == "diverges" and finding.name not in failed]


def _with_only(diverging: Sequence[Finding], outcome: Outcome) -> Outcome:
    """Leave the other failing tensors out of an outcome."""
    kept = [finding for finding in outcome.findings if finding.verdict not in FAILING or finding in diverging]
    kept_names = {finding.name for finding in kept}
    firsts = {name: runs for name, runs in outcome.firsts.items() if name in kept_names}
    return dataclasses.replace(outcome, verdict="diverges", culprits=(), findings=kept, firsts=firsts)


def _new_failures(old: Standing, new: Standing, outcome: Outcome) -> list[Row]:
    """List the new side's failing rows that the old side did not have. If no tensors were compared, all count."""
    if not outcome.findings:
        return new.failures

    had = {(row.against, row.verdict) for row in old.failures}
    return [row for row in new.failures if (row.against, row.verdict) not in had]


def _accepts_between(case: str, mode: str, old: Standing, new: Standing, accepts: Sequence[Accept]) -> list[Accept]:
    """List the entries that apply to a difference between the two cells. They may name either cell."""
    cells = [standing.cell for standing in (old, new) if standing.cell]
    found = []
    for accept in accepts:
        if any(accepting.applies(accept, case, mode, "baseline", cell.selectable) for cell in cells):
            found.append(accept)
    return found
