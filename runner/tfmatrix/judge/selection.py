"""Turn the flags of `compare` into the cells, cases and modes that it compares."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfmatrix.errors import Problem, nearest
from tfmatrix.judge.changes import CellPair, Changes
from tfmatrix.judge.sides import Pair, Side, differing_axes, pair_cells
from tfmatrix.plan.matching import parse_selector, selects
from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results

# The most that a message lists.
_MOST_CELLS = 12
_MOST_CASES = 8


@dataclass(frozen=True)
class Request:
    """The values of --old, --new, --cell, --case and --mode."""

    old: Sequence[str] = ()
    new: Sequence[str] = ()
    cells: Sequence[str] = ()
    cases: Sequence[str] = ()
    modes: Sequence[str] = ()
    needed_modes: Sequence[str] = ()  # from `check --mode`: it is unknown, and not passed over, if one cannot run


def changes_for(old_results: Results, new_results: Results, request: Request) -> Changes:
    """Compare what the request picks. For two sides of one run, pass the same results twice."""
    old = _side(old_results, "old", request.old, request)
    new = _side(new_results, "new", request.new, request)
    pairs = _cell_pairs(old, new, request)
    cases = _cases(old, new, request.cases)
    refuse_unknown(request.modes, _modes(old, new, cases), "--mode")

    changes = Changes(old, new, pairs, cases, request.modes, request.needed_modes)
    if not changes.rows:
        raise Problem("there is nothing to compare: every arm is unsupported on both sides")
    return changes


def pick_cells(results: Results, cells: Sequence[CellRecord], words: Sequence[str], flag: str) -> list[CellRecord]:
    """Return the cells that a flag's values select. It is an error if there are none."""
    selector = parse_selector(words, flag)
    picked = [cell for cell in cells if selects(selector, cell.selectable)]
    if picked:
        return picked

    known = "; ".join(results.labels[cell.id] for cell in cells[:_MOST_CELLS])
    if len(cells) > _MOST_CELLS:
        known += "; and more"
    raise Problem(f"{flag} {' '.join(words)} matches no cell; there are: {known}")


def refuse_unknown(words: Sequence[str], known: Collection[str], flag: str) -> None:
    for word in words:
        if word not in known:
            raise Problem(f"{flag} {word} is not in the results; {nearest(word, known)}")


def _side(results: Results, name: str, words: Sequence[str], request: Request) -> Side:
    """Pick the cells of the side `name`, whose own flag has the values `words`."""
    cells = results.manifest.cells
    if not words:
        # A shard lists cells that it never meant to run. They belong to a side only if it asks for them.
        with_arms = {arm.cell for arm in results.manifest.arms}
        cells = [cell for cell in cells if cell.id in with_arms]
    if not cells:
        raise Problem(f"the {name} results hold no arm; run the matrix again")

    cells = pick_cells(results, cells, words, f"--{name}")
    cells = pick_cells(results, cells, request.cells, "--cell")
    return Side(results, cells)


def _cell_pairs(old: Side, new: Side, request: Request) -> list[CellPair]:
    two_runs = old.results is not new.results
    if not two_runs:
        _refuse_shared_cell(old, new)

    chosen = [*parse_selector(request.old), *parse_selector(request.new)]
    pairs = pair_cells(old.cells, new.cells, chosen, two_runs)
    if not pairs:
        others = ", ".join(sorted(_fewest_differing_axes(old, new) - set(chosen)))
        raise Problem(
            f"no old cell has a new one whose other axes match: the closest also differ in {others}; "
            "to compare them anyway, name those axes in --old and --new"
        )

    if two_runs:
        return [*pairs, *_cells_that_came_or_went(old, new, pairs)]
    return [*pairs]  # within one run, a lone [[cell]] was never meant to have a partner


def _refuse_shared_cell(old: Side, new: Side) -> None:
    for cell in old.cells:
        if cell in new.cells:
            raise Problem(f"--old and --new both pick the cell [{old.label(cell)}]; give them different values")


def _fewest_differing_axes(old: Side, new: Side) -> set[str]:
    differences = []
    for old_cell in old.cells:
        for new_cell in new.cells:
            differences.append(differing_axes(old_cell, new_cell))
    return min(differences, key=len)


def _cells_that_came_or_went(old: Side, new: Side, pairs: Sequence[Pair]) -> list[CellPair]:
    paired_old = {cell.id for cell, _ in pairs}
    paired_new = {cell.id for _, cell in pairs}

    lone: list[CellPair] = []
    for cell in old.cells:
        if cell.id not in paired_old:
            lone.append((cell, None))
    for cell in new.cells:
        if cell.id not in paired_new:
            lone.append((None, cell))
    return lone


def _cases(old: Side, new: Side, wanted: Sequence[str]) -> list[str]:
    old_cases = _cases_that_ran(old)
    new_cases = _cases_that_ran(new)
    cases = list(dict.fromkeys(new_cases + old_cases))
    if wanted:
        refuse_unknown(wanted, cases, "--case")
        cases = [case for case in cases if case in wanted]

    in_common = set(cases) & set(old_cases) & set(new_cases)
    if not in_common:
        raise Problem(
            f"the sides have no case in common: the old one has {_listed(old_cases)}, "
            f"and the new one {_listed(new_cases)}"
        )
    return cases


def _cases_that_ran(side: Side) -> list[str]:
    cell_ids = {cell.id for cell in side.cells}
    cases = [arm.case for arm in side.results.manifest.arms if arm.cell in cell_ids]
    return list(dict.fromkeys(cases))


def _listed(cases: Sequence[str]) -> str:
    return ", ".join(cases[:_MOST_CASES]) or "none"


def _modes(old: Side, new: Side, cases: Sequence[str]) -> list[str]:
    modes = []
    for side in (old, new):
        for case in cases:
            if case in side.results.cases:
                modes += side.results.cases[case].modes
    return list(dict.fromkeys(modes))
