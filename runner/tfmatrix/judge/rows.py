"""All the rows of a run: each mode against the first, each cell against the baseline, and a case's own checks."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting, closer, known, pairs
from tfmatrix.judge.comparison import Comparison, describe
from tfmatrix.plan.modes import EAGER, REFERENCE, SCRIPT, counterpart_among, is_converted
from tfmatrix.store.documents import CaseRecord, CellRecord, Figures
from tfmatrix.store.results import LoadedArm, Results

Place = tuple[str, str]  # the cell's id and the mode of an arm


@dataclass(frozen=True)
class Row:
    case: str
    cell: CellRecord
    mode: str
    against: str  # "mode", "baseline", "reference", "same" or "repeat"
    other: Place  # of the arm that it is compared with
    comparison: Comparison
    notes: tuple[str, ...]
    wrong: tuple[int, ...] = ()  # the sides that the case's reference shows to be wrong: OURS, THEIRS or both

    @property
    def verdict(self) -> str:
        return self.comparison.verdict

    @property
    def fails(self) -> bool:
        return self.comparison.fails


def judge(results: Results) -> list[Row]:
    """Return every row of a run, case by case and then cell by cell."""
    rows: list[Row] = []
    for case in results.manifest.cases:
        case_rows: list[Row] = []
        for cell in results.manifest.cells:
            case_rows += _cell_rows(results, case, cell)
        rows += _with_blame(case_rows)
    return rows


def _cell_rows(results: Results, case: CaseRecord, cell: CellRecord) -> Iterator[Row]:
    arms = _arms_by_mode(results, case, cell)
    if not arms:
        return

    first_mode = _first_mode(arms)
    baseline_id = results.manifest.baseline
    reference = results.find(case.name, cell.id, REFERENCE)
    has_same_pairs = any(arm.evidence.same for arm in arms.values())

    def row(mode: str, against: str, outcome: pairs.Outcome, other: LoadedArm, place: Place) -> Row:
        accepts = []
        for accept in results.manifest.accept:
            if accepting.applies(accept, case.name, mode, against, cell.selectable):
                accepts.append(accept)

        arm = arms[mode]
        notes = [*arm.evidence.notes, *other.evidence.notes, *outcome.notes, *cell.warnings]
        return Row(
            case=case.name,
            cell=cell,
            mode=mode,
            against=against,
            other=place,
            comparison=describe(outcome, arm, other, against, accepts),
            notes=tuple(dict.fromkeys(notes)),
        )

    for mode, arm in arms.items():
        if is_converted(mode):
            outcome = closer.without_second_look(pairs.judge_converted(arm, case.limit))
            counterpart = counterpart_among(case.modes) or EAGER
            yield row(mode, "mode", outcome, other=arm, place=(cell.id, counterpart.name))
        elif mode in (first_mode, SCRIPT):
            outcome = pairs.judge_repeat(arm)
            yield row(mode, "repeat", outcome, other=arm, place=(cell.id, mode))
        else:
            outcome = closer.judge_closely(arm, arms[first_mode], case.limit)
            yield row(mode, "mode", outcome, other=arms[first_mode], place=(cell.id, first_mode))

        if cell.id != baseline_id:
            baseline = results.find(case.name, baseline_id, mode)
            if baseline:
                outcome = closer.judge_closely(arm, baseline, case.limit)
                theirs = known.ArmInCell(baseline, results.cells[baseline_id])
                outcome = known.recognise(outcome, known.ArmInCell(arm, cell), theirs, case.limit)
                yield row(mode, "baseline", outcome, other=baseline, place=(baseline_id, mode))

        if mode == SCRIPT or is_converted(mode):  # a reference and SAME pairs are about the step
            continue

        if reference and reference.evidence.status != "unsupported":
            outcome = closer.without_second_look(pairs.judge_reference(arm, reference, case.limit))
            yield row(mode, "reference", outcome, other=reference, place=(cell.id, REFERENCE))

        if has_same_pairs:
            outcome = closer.without_second_look(pairs.judge_same(arm, case.limit))
            yield row(mode, "same", outcome, other=arm, place=(cell.id, mode))


def _arms_by_mode(results: Results, case: CaseRecord, cell: CellRecord) -> dict[str, LoadedArm]:
    arms: dict[str, LoadedArm] = {}
    for mode in sorted(case.modes, key=lambda mode: mode == SCRIPT):
        arm = results.find(case.name, cell.id, mode)
        if arm is None:
            continue
        # Only a script that trains has a run to its end apart from its modes, and the others need no row to say so.
        has_no_such_run = mode == SCRIPT and bool(arms) and arm.evidence.status == "unsupported"
        if not has_no_such_run:
            arms[mode] = arm
    return arms


def _first_mode(arms: Mapping[str, LoadedArm]) -> str:
    """Choose the mode that the others are compared with: the first that can exist, or else the very first."""
    for mode, arm in arms.items():
        if mode != SCRIPT and not is_converted(mode) and arm.evidence.status != "unsupported":
            return mode
    return next(iter(arms))


def _with_blame(rows: Sequence[Row]) -> Iterator[Row]:
    """Mark the wrong side in the rows of one case.

    Neither eager mode nor the baseline is taken to be right: only a reference says which side is wrong.
    """
    wrong_tensors: dict[Place, set[str]] = {}
    for row in rows:
        if row.against == "reference":
            diverging = {finding.name for finding in row.comparison.findings if finding.verdict == "diverges"}
            wrong_tensors[row.cell.id, row.mode] = diverging

    for row in rows:
        if row.verdict == "diverges" and row.against in ("mode", "baseline"):
            yield dataclasses.replace(row, wrong=_wrong_sides(row, wrong_tensors))
        else:
            yield row


def _wrong_sides(row: Row, wrong_tensors: Mapping[Place, set[str]]) -> tuple[int, ...]:
    failing = {finding.name for finding in row.comparison.failing}
    our_place = (row.cell.id, row.mode)

    sides = []
    if failing & wrong_tensors.get(our_place, set()):
        sides.append(pairs.OURS)
    if failing & wrong_tensors.get(row.other, set()):
        sides.append(pairs.THEIRS)
    return tuple(sides)


def figures_of(rows: Sequence[Row]) -> dict[str, Figures]:
    """Return the element-wise figures that judging these rows needed, by the key under which a store may keep them."""
    found = {}
    for row in rows:
        if row.comparison.figures:
            found[row.comparison.figures_key] = Figures(tensors=row.comparison.figures)
    return found
