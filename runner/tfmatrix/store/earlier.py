"""Carry over what still holds of the results that a run is about to replace."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from tfmatrix.errors import Problem
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Arm, CaseRecord, Evidence, Explanation, Fixture, Manifest
from tfmatrix.store.publish import files_of
from tfmatrix.store.results import Results, open_results

_OUT_OF_DATE = Evidence(
    status="not-run", detail="the case, its data or its cell has changed since it last ran; run the whole matrix again"
)
# These differ between two runs that computed the same.
_INCIDENTAL = {"seconds", "peak", "log", "outside"}


@contextlib.contextmanager
def results_in(out: Path) -> Iterator[Results | None]:
    """Give the results that are there, or None if there are none that can be read."""
    with contextlib.ExitStack() as stack:
        try:
            found = stack.enter_context(open_results(out))
        except Problem:
            found = None
        yield found


# ---- Explanations


def _outcomes(results: Results, case: str) -> dict[tuple[str, str], object]:
    """Give what each of a case's arms computed, by its cell and mode."""
    outcomes: dict[tuple[str, str], object] = {}
    for arm in results.manifest.arms:
        if arm.case == case:
            outcomes[arm.cell, arm.mode] = results.store.get(Evidence, arm.evidence).model_dump(exclude=_INCIDENTAL)
    return outcomes


def _still_holds(explanation: Explanation, old: Results, new: Results) -> bool:
    """An explanation is about one cell and the baseline, and holds while their arms compute what they did."""
    cells = (explanation.cell, old.manifest.baseline)
    if explanation.against == "baseline" and old.manifest.baseline != new.manifest.baseline:
        return False

    now = _outcomes(new, explanation.case)
    for (cell, mode), outcome in _outcomes(old, explanation.case).items():
        if cell in cells and now.get((cell, mode), outcome) != outcome:
            return False
    return (explanation.cell, explanation.mode) in now


def explanations_for(new: Results, old: Results) -> list[Explanation]:
    try:
        return [explanation for explanation in old.manifest.explanations if _still_holds(explanation, old, new)]
    except Problem:  # the earlier evidence is damaged
        return []


# ---- The parts of the matrix that a run left out


StillHolds = Callable[[CaseRecord, Evidence, Fixture | None], bool]


def _is_current(arm: Arm, old: Results, new: Results, still_holds: StillHolds) -> bool:
    new_lock = new.cells[arm.cell].lock
    has_same_lock = new_lock is None or new_lock == old.cells[arm.cell].lock
    if arm.mode in new.cells[arm.cell].mode_locks:
        has_same_lock = new.cells[arm.cell].lock_for(arm.mode) == old.cells[arm.cell].lock_for(arm.mode)
    if not has_same_lock or old.cases[arm.case] != new.cases[arm.case]:
        return False

    evidence = old.store.get(Evidence, arm.evidence)
    if evidence.status in ("not-run", "unsupported"):
        return True
    return still_holds(new.cases[arm.case], evidence, old.fixture(arm.fixture) if arm.fixture else None)


def _left_out(old: Results, new: Results) -> list[Arm]:
    """List the earlier arms that the matrix still has, and that the new run was not asked for."""
    asked_for = {(arm.case, arm.cell) for arm in new.manifest.arms}
    planned = [arm for arm in old.manifest.arms if arm.case in new.cases and arm.cell in new.cells]
    return [arm for arm in planned if (arm.case, arm.cell) not in asked_for]


def _bring_files(arms: list[Arm], old: Results, store: ContentStore) -> None:
    part = old.manifest.model_copy(update={"arms": arms, "cases": []})
    for path in dict.fromkeys(files_of(part, old.store, old.store.index_keys())):
        store.take(path)


def with_rest_of(old: Results, new: Results, still_holds: StillHolds) -> Manifest:
    """Add to a run of part of a matrix the earlier arms of the rest. Those that are out of date become `not-run`."""
    left_out = _left_out(old, new)
    stale = dict.fromkeys((arm.case, arm.cell) for arm in left_out if not _is_current(arm, old, new, still_holds))
    current = [arm for arm in left_out if (arm.case, arm.cell) not in stale]
    _bring_files(current, old, new.store)

    arms = [*new.manifest.arms, *current]
    out_of_date = new.store.put(_OUT_OF_DATE)
    for case, cell in stale:
        arms += [Arm(case=case, cell=cell, mode=mode, evidence=out_of_date) for mode in new.cases[case].modes]

    only_earlier = {arm.cell for arm in current} - {arm.cell for arm in new.manifest.arms}
    cells = [old.cells[cell.id] if cell.id in only_earlier else cell for cell in new.manifest.cells]
    return new.manifest.model_copy(update={"arms": arms, "cells": cells})
