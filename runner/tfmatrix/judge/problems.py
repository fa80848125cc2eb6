"""Sort the failing rows of a case into distinct problems. One fault usually shows in many rows."""

import enum
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from tfmatrix.judge import known
from tfmatrix.judge.pairs import OURS, THEIRS
from tfmatrix.judge.rows import Place, Row
from tfmatrix.judge.verdicts import FAILING


class Kind(enum.Enum):
    STOPS = enum.auto()  # it raises, crashes or did not run
    UNSTABLE = enum.auto()
    INCOMPARABLE = enum.auto()
    MODES_DISAGREE = enum.auto()
    CHANGED = enum.auto()  # from the baseline
    WRONG = enum.auto()  # by the case's reference
    PAIR_DISAGREES = enum.auto()  # two outputs that the case lists in SAME


_KIND_OF_DIFFERENCE = {
    "mode": Kind.MODES_DISAGREE,
    "baseline": Kind.CHANGED,
    "reference": Kind.WRONG,
    "same": Kind.PAIR_DISAGREES,
}


@dataclass
class DistinctProblem:
    kind: Kind
    cause: Hashable  # it is equal for rows that may be of one problem
    rows: list[Row] = field(default_factory=list)
    places: dict[Place, None] = field(default_factory=dict)  # the cells and modes in which it shows
    tensors: set[str] = field(default_factory=set)

    @property
    def case(self) -> str:
        return self.rows[0].case

    @property
    def fails(self) -> bool:
        """It does not if [[accept]] covers it."""
        return self.rows[0].fails

    @property
    def cell_ids(self) -> list[str]:
        return list(dict.fromkeys(cell for cell, _ in self.places))

    @property
    def modes(self) -> list[str]:
        return list(dict.fromkeys(mode for _, mode in self.places))

    @property
    def example(self) -> Row:
        """The row whose figures stand for it, which is the one with the largest difference."""
        return max(self.rows, key=_difference)


def _difference(row: Row) -> float:
    return max((finding.difference or 0 for finding in row.comparison.failing), default=0)


def _tensors(row: Row) -> set[str]:
    return {finding.name for finding in row.comparison.failing}


def _sides(row: Row) -> dict[int, Place]:
    return {OURS: (row.cell.id, row.mode), THEIRS: row.other}


def _is_told_by_modes(row: Row, rows: Sequence[Row]) -> bool:
    """One mode that is wrong in one cell also sets that cell apart from the baseline, but in that mode alone."""
    of_this_pair = [other for other in rows if other.against == "baseline" and other.cell == row.cell]
    for other in rows:
        is_on_either_side = other.against == "mode" and other.cell.id in (row.cell.id, row.other[0])
        if not is_on_either_side or other.fails != row.fails or not _tensors(row) <= _tensors(other):
            continue

        _, first_mode = other.other
        opposite_mode = {other.mode: first_mode, first_mode: other.mode}.get(row.mode)
        if any(each.mode == opposite_mode and not _tensors(each) & _tensors(row) for each in of_this_pair):
            return True
    return False


def _is_told_by_its_opposite(row: Row, rows: Sequence[Row]) -> bool:
    """Say whether a row against the reference only confirms which side of another row is the wrong one."""
    for other in rows:
        blames_this_arm = [_sides(other)[side] for side in other.wrong] == [(row.cell.id, row.mode)]
        if blames_this_arm and other.fails == row.fails and _tensors(row) <= _tensors(other):
            return True
    return False


def _is_told_elsewhere(row: Row, rows: Sequence[Row]) -> bool:
    if row.verdict != "diverges":
        return False
    if row.against == "baseline":
        return _is_told_by_modes(row, rows)
    return row.against == "reference" and _is_told_by_its_opposite(row, rows)


def _of_row(row: Row) -> DistinctProblem:
    comparison = row.comparison
    sides = _sides(row)

    if row.verdict == "diverges":
        known_causes = tuple(difference.name for difference in known.among(comparison.failing))
        blamed = [sides[side] for side in row.wrong] if len(row.wrong) == 1 else [sides[OURS]]
        cause = (known_causes, row.wrong if len(row.wrong) == 1 else ())
        return DistinctProblem(_KIND_OF_DIFFERENCE[row.against], cause, [row], dict.fromkeys(blamed), _tensors(row))
    if row.verdict == "incomparable":
        return DistinctProblem(Kind.INCOMPARABLE, comparison.reason, [row], {sides[OURS]: None})

    culprits = dict.fromkeys(sides[side] for side in comparison.culprits or (OURS,))
    if row.verdict == "unstable":
        return DistinctProblem(Kind.UNSTABLE, None, [row], culprits)

    # Where both sides stop, the reason is the first one's. The other has a row of its own.
    first_culprit = next(iter(culprits))
    return DistinctProblem(Kind.STOPS, (row.verdict, comparison.reason), [row], {first_culprit: None})


def _are_one(a: DistinctProblem, b: DistinctProblem) -> bool:
    if (a.kind, a.cause, a.fails) != (b.kind, b.cause, b.fails):
        return False
    return bool(a.tensors & b.tensors) or not a.tensors


def of_case(rows: Sequence[Row]) -> list[DistinctProblem]:
    """`rows` are all those of one case. Problems that [[accept]] covers are listed too."""
    found: list[DistinctProblem] = []
    for row in rows:
        if row.verdict not in FAILING or _is_told_elsewhere(row, rows):
            continue

        new = _of_row(row)
        same = next((problem for problem in found if _are_one(problem, new)), None)
        if same is None:
            found.append(new)
        else:
            same.rows.append(row)
            same.places.update(new.places)
            same.tensors |= new.tensors
    return found
