"""The old and the new side of `compare`, and which cell of one is the partner of which cell of the other."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfmatrix.plan import axes
from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results

Pair = tuple[CellRecord, CellRecord]
_PairOfIds = tuple[str, str]


@dataclass(frozen=True)
class Side:
    results: Results
    cells: list[CellRecord]

    def label(self, cell: CellRecord) -> str:
        return self.results.labels[cell.id]


def differing_axes(old: CellRecord, new: CellRecord) -> set[str]:
    known = old.axes.keys() | new.axes.keys()
    return {axis for axis in known if old.axes.get(axis) != new.axes.get(axis)}


def pair_cells(
    old: Sequence[CellRecord], new: Sequence[CellRecord], chosen: Collection[str], two_runs: bool
) -> list[Pair]:
    """Give each cell its closest partners. `chosen` are the axes by which the sides were picked."""
    differences: dict[_PairOfIds, set[str]] = {}
    for old_cell in old:
        for new_cell in new:
            if old_cell.id == new_cell.id:
                differences[old_cell.id, new_cell.id] = set()
            else:
                differences[old_cell.id, new_cell.id] = differing_axes(old_cell, new_cell)

    paired: set[_PairOfIds] = set()
    every_axis = set().union(*differences.values())
    for allowed in _allowances(chosen, two_runs, every_axis):
        possible = [ids for ids, differing in differences.items() if differing <= allowed]
        # Two cells that both lack a partner get each other first.
        paired |= _lacking_partners(possible, paired, on_both_sides=True)
        paired |= _lacking_partners(possible, paired, on_both_sides=False)

    pairs = []
    for new_cell in new:
        for old_cell in old:
            if (old_cell.id, new_cell.id) in paired:
                pairs.append((old_cell, new_cell))
    return pairs


def _lacking_partners(possible: Sequence[_PairOfIds], paired: set[_PairOfIds], on_both_sides: bool) -> set[_PairOfIds]:
    """Pick the possible pairs in which both cells, or at least one, have no partner yet."""
    taken_old = {old_id for old_id, _ in paired}
    taken_new = {new_id for _, new_id in paired}

    found = set()
    for old_id, new_id in possible:
        old_is_free = old_id not in taken_old
        new_is_free = new_id not in taken_new
        if on_both_sides and not (old_is_free and new_is_free):
            continue
        if old_is_free or new_is_free:
            found.add((old_id, new_id))
    return found


def _allowances(chosen: Collection[str], two_runs: bool, every_axis: set[str]) -> list[set[str]]:
    """List the sets of axes in which partners may differ, from the strictest to the loosest."""
    with_followers = set(chosen)
    for name in chosen:
        with_followers |= _followers(name)
    allowances = [set(), set(chosen), with_followers]

    if two_runs:
        with_environment = with_followers | _names_of(axes.Part.ENVIRONMENT)
        allowances.append(with_environment)
        allowances.append(with_environment | _names_of(axes.Part.PLACE))

    is_picked_by_hand = "name" in chosen or "id" in chosen
    if is_picked_by_hand:
        allowances.append(every_axis)
    return allowances


def _followers(name: str) -> set[str]:
    """Return the axes that may change along with this one, as a version brings its own Keras."""
    axis = axes.AXES.get(name)
    if axis is None:
        return set()
    if axis is axes.TENSORFLOW:  # another version may also need other packages
        return _names_of(axes.Part.ENVIRONMENT)
    return set(axis.brings)


def _names_of(part: axes.Part) -> set[str]:
    return {axis.name for axis in axes.of_part(part)}
