"""The two sides of a comparison, and which cell of one stands against which cell of the other."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results

_ENVIRONMENT = frozenset({"tensorflow", "keras", "python", "packages"})
_PLACE = frozenset({"host", "platform"})
# An axis may bring others with it, as a version brings its own Keras.
_FOLLOWERS = {"tensorflow": _ENVIRONMENT, "host": _PLACE, "platform": _PLACE}

Pair = tuple[CellRecord, CellRecord]


@dataclass(frozen=True)
class Side:
    results: Results
    cells: list[CellRecord]

    def label(self, cell: CellRecord) -> str:
        return self.results.labels[cell.id]


def differing_axes(old: CellRecord, new: CellRecord) -> set[str]:
    return {axis for axis in old.axes.keys() | new.axes.keys() if old.axes.get(axis) != new.axes.get(axis)}


def _allowances(chosen: Collection[str], two_runs: bool, every_axis: set[str]) -> list[set[str]]:
    """The axes in which partners may differ, from the strictest to the loosest."""
    found = [set(), set(chosen), set(chosen).union(*(_FOLLOWERS.get(axis, ()) for axis in chosen))]
    if two_runs:
        found += [found[-1] | _ENVIRONMENT, found[-1] | _ENVIRONMENT | _PLACE]
    if {"name", "id"} & set(chosen):  # such a cell was picked by hand
        found.append(every_axis)
    return found


def pair_cells(
    old: Sequence[CellRecord], new: Sequence[CellRecord], chosen: Collection[str], two_runs: bool
) -> list[Pair]:
    """Give each cell its closest partners. `chosen` are the axes by which the sides were picked."""
    differences = {(a.id, b.id): set() if a.id == b.id else differing_axes(a, b) for a in old for b in new}
    paired: set[tuple[str, str]] = set()
    for allowed in _allowances(chosen, two_runs, set().union(*differences.values())):
        possible = [key for key, axes in differences.items() if axes <= allowed]
        for singles in (all, any):  # two cells that both lack a partner get each other first
            taken = [{key[side] for key in paired} for side in (0, 1)]
            paired |= {key for key in possible if singles(key[side] not in taken[side] for side in (0, 1))}
    return [(a, b) for b in new for a in old if (a.id, b.id) in paired]
