"""The one row that a bug report is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.errors import Problem
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING, ORDER
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.store.documents import CaseRecord, CellRecord
from tfmatrix.store.results import LoadedArm, Results

FAULTS = ("diverges", "crash", "error", "unstable")
_SELF_CONTAINED_FIRST = ("mode", "reference", "same", "baseline", "repeat")


@dataclass(frozen=True)
class Subject:
    """`cell`, `mode` and `arm` are what the script runs. If the row carries another arm's failure, it is that arm."""

    case: CaseRecord
    row: Row
    cell: CellRecord
    mode: str
    arm: LoadedArm
    other: LoadedArm

    @property
    def is_fault(self) -> bool:
        return self.row.verdict in FAULTS

    @property
    def check(self) -> str:
        """What the script does: "error", "crash", or else what it holds the arm against."""
        if self.row.verdict in ("error", "crash"):
            return self.row.verdict
        return "repeat" if self.row.verdict == "unstable" else self.row.against


def _newness(cell: CellRecord) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", cell.in_effect.get("tensorflow") or cell.axes["tensorflow"])[:3]]


def _worth(row: Row) -> tuple[object, ...]:
    """A maintainer wants a fault that shows within one installation, on a new version, with few settings."""
    own_failure = row.comparison.culprits in ((), (0,)) and row.verdict != "unstable"
    weight = (own_failure, row.verdict == "diverges") if row.verdict in FAULTS else (False, ORDER.index(row.verdict))
    plain = sum(value in ("default", False, {}, []) for value in row.cell.axes.values())
    kind = _SELF_CONTAINED_FIRST.index(row.against)
    return row.fails, row.verdict in FAULTS, weight, -kind, not row.cell.emulated, _newness(row.cell), plain


def choose(results: Results, rows: Sequence[Row]) -> Subject:
    judged = [row for row in rows if row.verdict in (*FAULTS, *AGREEING)]
    if not judged:
        reason = f" ({rows[0].verdict})" if rows else ""
        raise Problem(
            f"no such row of this case was judged{reason}, so there is nothing to report; see `tfmatrix report`"
        )
    row = max(judged, key=_worth)
    places = [(row.cell.id, row.mode), row.other]
    if row.comparison.culprits == (1,):
        places.reverse()
    arm, other = (results.load(results.arms[(row.case, *place)]) for place in places)
    if row.verdict in FAULTS and (places[0][1] == REFERENCE or (row.verdict, arm.evidence.status) == ("error", "ok")):
        raise Problem(
            f"the fault is in the case's own check ({row.comparison.reason or row.verdict}); mend it and run again"
        )
    return Subject(results.cases[row.case], row, results.cells[places[0][0]], places[0][1], arm, other)
