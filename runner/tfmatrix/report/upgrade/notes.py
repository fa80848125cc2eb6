"""The notes of `compare`: what a reader should know, though it changes no row."""

import collections
from dataclasses import dataclass

from tfmatrix.judge import known
from tfmatrix.judge.changes import Changes
from tfmatrix.plan import modes
from tfmatrix.report.notes import about_outputs
from tfmatrix.report.phrases import distinct, listed, sentence

_MOST_CELLS_LISTED = 8


@dataclass(frozen=True)
class UnpairedCell:
    """A cell that has no row, for want of a partner."""

    side: str  # "old" or "new"
    label: str


def unpaired(changes: Changes) -> list[UnpairedCell]:
    paired_old = {old.id for old, _new in changes.pairs if old}
    paired_new = {new.id for _old, new in changes.pairs if new}

    found = []
    for cell in changes.old.cells:
        if cell.id not in paired_old:
            found.append(UnpairedCell("old", changes.old.label(cell)))
    for cell in changes.new.cells:
        if cell.id not in paired_new:
            found.append(UnpairedCell("new", changes.new.label(cell)))
    return found


def all_notes(changes: Changes) -> list[str]:
    """Lists every note once, as a sentence."""
    found = [
        *_about_unpaired_cells(changes),
        *_about_harmless_difference(changes),
        *_about_rows(changes),
        *_about_cases(changes),
        *_about_unsupported_modes(changes),
        *_about_cpus(changes),
        *_warnings(changes),
        *_about_idle_accepts(changes),
    ]
    return [sentence(note) for note in distinct(found)]


def _about_unpaired_cells(changes: Changes) -> list[str]:
    cells = unpaired(changes)
    found = []
    for side in ("old", "new"):
        labels = [f"[{cell.label}]" for cell in cells if cell.side == side]
        if labels:
            shown = listed(labels, most=_MOST_CELLS_LISTED)
            found.append(f"Not compared, since only the {side} side has such a cell: {shown}")
    return found


def _about_harmless_difference(changes: Changes) -> list[str]:
    found = []
    for row in changes.rows:
        for accept in filter(known.is_only_for_harmless, row.accepted_by):
            found.append(f"{row.case}: {known.MOVING_VARIANCE.title} was accepted: {accept.reason}")
    return found


def _about_rows(changes: Changes) -> list[str]:
    found = []
    for row in changes.rows:
        for note in row.notes:
            found.append(f"{row.case}: {note}")
    return found


def _about_cases(changes: Changes) -> list[str]:
    """Repeats what `run` says of the outputs that have no number to compare."""
    arms_by_case = collections.defaultdict(list)
    for row in changes.rows:
        for side in (row.old, row.new):
            if side.arm:
                arms_by_case[row.case].append(side.arm.evidence)

    found = []
    for case, arms in arms_by_case.items():
        for note in about_outputs(arms):
            found.append(f"{case}: {note}")
    return found


def _about_unsupported_modes(changes: Changes) -> list[str]:
    found = []
    for sides in changes.unsupported:
        arms = [arm for arm in (sides.new.arm, sides.old.arm) if arm and arm.evidence.status == "unsupported"]
        if arms and sides.mode != modes.SCRIPT:  # a script that does not train has no such run to miss
            found.append(f"{sides.case}: {sides.mode} was not compared: {arms[0].evidence.detail}")
    return found


def _about_cpus(changes: Changes) -> list[str]:
    found = []
    for old, new in changes.pairs:
        if old and new and old.machine and new.machine:
            old_cpu = old.machine.get("cpu")
            new_cpu = new.machine.get("cpu")
            if old_cpu != new_cpu:
                found.append(f"The sides ran on different CPUs: {old_cpu} and {new_cpu}")
    return found


def _warnings(changes: Changes) -> list[str]:
    found = []
    for side in (changes.old, changes.new):
        for cell in side.cells:
            for warning in cell.warnings:
                found.append(f"{side.label(cell)}: {warning}")
    return found


def _about_idle_accepts(changes: Changes) -> list[str]:
    found = []
    for accept, covers_old_side in changes.idle_accepts():
        entry = f'The [[accept]] entry for {accept.case} ("{accept.reason}")'
        if covers_old_side:
            found.append(f"{entry} matches no failure on the new side; it can go with the old one")
        else:
            found.append(f"{entry} matches nothing")
    return found
