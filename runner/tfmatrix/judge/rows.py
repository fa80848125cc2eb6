"""All the rows of a run: each mode against the first, each cell against the baseline, and a case's own checks."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfmatrix.judge import accepting, pairs
from tfmatrix.judge.comparison import Comparison, describe
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.store.documents import CaseRecord, CellRecord, Figures
from tfmatrix.store.results import LoadedArm, Results


@dataclass(frozen=True)
class Row:
    case: str
    cell: CellRecord
    mode: str
    against: str  # "mode", "baseline", "reference", "same" or "repeat"
    other: tuple[str, str]  # the cell and the mode of the arm that it is held against
    comparison: Comparison
    notes: tuple[str, ...]
    wrong: tuple[int, ...] = ()  # by the case's reference: 0 for this arm, 1 for the other

    @property
    def verdict(self) -> str:
        return self.comparison.verdict

    @property
    def fails(self) -> bool:
        return self.comparison.fails


def _cell_rows(results: Results, case: CaseRecord, cell: CellRecord) -> Iterator[Row]:
    arms = {mode: arm for mode in case.modes if (arm := results.find(case.name, cell.id, mode))}
    if not arms:
        return
    first = next((mode for mode, arm in arms.items() if arm.evidence.status != "unsupported"), next(iter(arms)))
    reference, baseline = results.find(case.name, cell.id, REFERENCE), results.manifest.baseline

    def row(mode: str, against: str, outcome: pairs.Outcome, other: LoadedArm, place: tuple[str, str]) -> Row:
        accepts = [
            a for a in results.manifest.accept if accepting.applies(a, case.name, mode, against, cell.selectable)
        ]
        notes = dict.fromkeys([*arms[mode].evidence.notes, *other.evidence.notes, *outcome.notes, *cell.warnings])
        return Row(
            case.name,
            cell,
            mode,
            against,
            place,
            describe(outcome, arms[mode], other, against, accepts),
            (*notes,),
        )

    for mode, arm in arms.items():
        if mode == first:
            yield row(mode, "repeat", pairs.judge_repeat(arm), arm, (cell.id, mode))
        else:
            yield row(mode, "mode", pairs.judge_pair(arm, arms[first], case.limit), arms[first], (cell.id, first))
        if cell.id != baseline and (theirs := results.find(case.name, baseline, mode)):
            yield row(mode, "baseline", pairs.judge_pair(arm, theirs, case.limit), theirs, (baseline, mode))
        if reference and reference.evidence.status != "unsupported":
            yield row(
                mode, "reference", pairs.judge_reference(arm, reference, case.limit), reference, (cell.id, REFERENCE)
            )
        if any(other.evidence.same for other in arms.values()):
            yield row(mode, "same", pairs.judge_same(arm, case.limit), arm, (cell.id, mode))


def _with_blame(rows: list[Row]) -> Iterator[Row]:
    """Neither eager mode nor the baseline is taken to be right: only a reference says which side is wrong."""
    checked = {
        (r.cell.id, r.mode): {f.name: f.verdict for f in r.comparison.findings}
        for r in rows
        if r.against == "reference"
    }
    for row in rows:
        names = [finding.name for finding in row.comparison.failing]
        if row.verdict != "diverges" or row.against not in ("mode", "baseline"):
            yield row
            continue
        sides = (checked.get((row.cell.id, row.mode), {}), checked.get(row.other, {}))
        wrong = (i for i, side in enumerate(sides) if any(side.get(name, AGREEING[0]) == "diverges" for name in names))
        yield dataclasses.replace(row, wrong=tuple(wrong))


def judge(results: Results) -> list[Row]:
    rows: list[Row] = []
    for case in results.manifest.cases:
        rows += _with_blame([row for cell in results.manifest.cells for row in _cell_rows(results, case, cell)])
    return rows


def figures_of(rows: Sequence[Row]) -> dict[str, Figures]:
    """The element-wise figures that judging these rows needed, by the key under which a store may keep them."""
    found = {}
    for row in rows:
        if row.comparison.figures:
            found[row.comparison.figures_key] = Figures(tensors=row.comparison.figures)
    return found


def always_none(results: Results, case: str) -> list[str]:
    """The outputs that are None in every arm of the case that ran."""
    arms = (arm for (name, _, mode), arm in results.arms.items() if name == case and mode != REFERENCE)
    names: list[str] | None = None
    for evidence in (results.load(arm).evidence for arm in arms):
        if evidence.status == "ok":
            here = [name for name, t in evidence.tensors.items() if t.runs[0].dtype == "none" and "@" not in name]
            names = here if names is None else [name for name in names if name in here]
            if not names:
                break
    return names or []
