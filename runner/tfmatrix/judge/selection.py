"""From the words of `compare` to the cells, cases and modes that it holds against each other."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tfmatrix.errors import Problem, nearest
from tfmatrix.judge.changes import Changes
from tfmatrix.judge.sides import Side, differing_axes, pair_cells
from tfmatrix.plan.matching import parse_selector, selects
from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results


@dataclass(frozen=True)
class Request:
    """The values of --old, --new, --cell, --case and --mode."""

    old: Sequence[str] = ()
    new: Sequence[str] = ()
    cells: Sequence[str] = ()
    cases: Sequence[str] = ()
    modes: Sequence[str] = ()


def pick_cells(results: Results, cells: Sequence[CellRecord], words: Sequence[str], flag: str) -> list[CellRecord]:
    selector = parse_selector(words, flag)
    picked = [cell for cell in cells if selects(selector, cell.selectable)]
    if not picked:
        known = "; ".join(results.labels[cell.id] for cell in cells[:12]) + ("; and more" if cells[12:] else "")
        raise Problem(f"{flag} {' '.join(words)} matches no cell; there are: {known}")
    return picked


def refuse_unknown(words: Sequence[str], known: Collection[str], flag: str) -> None:
    for word in words:
        if word not in known:
            raise Problem(f"{flag} {word} is not in the results; {nearest(word, known)}")


def _side(results: Results, words: Sequence[str], flag: str, request: Request) -> Side:
    """A shard lists cells that it never meant to run. They belong to a side only if it asks for them."""
    with_arms = {arm.cell for arm in results.manifest.arms}
    cells = [cell for cell in results.manifest.cells if words or cell.id in with_arms]
    if not cells:
        raise Problem(f"the {flag[2:]} results hold no arm; run the matrix again")
    return Side(results, pick_cells(results, pick_cells(results, cells, words, flag), request.cells, "--cell"))


def _cases_that_ran(side: Side) -> list[str]:
    ids = {cell.id for cell in side.cells}
    return list(dict.fromkeys(arm.case for arm in side.results.manifest.arms if arm.cell in ids))


def _cases(old: Side, new: Side, wanted: Sequence[str]) -> list[str]:
    before, after = _cases_that_ran(old), _cases_that_ran(new)
    refuse_unknown(wanted, dict.fromkeys(after + before), "--case")
    cases = [case for case in dict.fromkeys(after + before) if not wanted or case in wanted]
    if not set(cases) & set(before) & set(after):
        held = [", ".join(names[:8]) or "none" for names in (before, after)]
        raise Problem(f"the sides have no case in common: the old one has {held[0]}, and the new one {held[1]}")
    return cases


def changes_for(old_results: Results, new_results: Results, request: Request) -> Changes:
    two_runs = old_results is not new_results
    old, new = _side(old_results, request.old, "--old", request), _side(new_results, request.new, "--new", request)
    if not two_runs and (both := [cell for cell in old.cells if cell in new.cells]):
        raise Problem(f"--old and --new both pick the cell [{old.label(both[0])}]; give them different values")
    chosen = [*parse_selector(request.old), *parse_selector(request.new)]
    pairs: list[tuple[CellRecord | None, CellRecord | None]] = [*pair_cells(old.cells, new.cells, chosen, two_runs)]
    if not pairs:
        axes = min((differing_axes(a, b) for a in old.cells for b in new.cells), key=len) - set(chosen)
        raise Problem(
            f"no old cell has a new one whose other axes match: the closest also differ in {', '.join(sorted(axes))}; "
            "to compare them anyway, name those axes in --old and --new"
        )
    if two_runs:  # a cell that came or went; within one run, a lone [[cell]] was never meant to have a partner
        paired = [{cell.id for cell in column if cell} for column in zip(*pairs, strict=True)]
        pairs += [(cell, None) for cell in old.cells if cell.id not in paired[0]]
        pairs += [(None, cell) for cell in new.cells if cell.id not in paired[1]]
    cases = _cases(old, new, request.cases)
    records = [side.results.cases[case] for side in (old, new) for case in cases if case in side.results.cases]
    refuse_unknown(request.modes, dict.fromkeys(mode for record in records for mode in record.modes), "--mode")
    changes = Changes(old, new, pairs, cases, request.modes)
    if not changes.rows:
        raise Problem("there is nothing to compare: every arm is unsupported on both sides")
    return changes
