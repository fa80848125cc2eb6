"""What one row of `compare` is called, and what is said about it."""

import dataclasses

from tfmatrix.judge.changes import Change, Changes, Standing
from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.sides import Side
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report import sentences
from tfmatrix.report.phrases import from_to, sentence
from tfmatrix.report.row_words import sides
from tfmatrix.store.documents import CellRecord

_SIDE_NAMES = ("the new side", "the old side")
# With any other verdict, the comparison of new against old only repeats the failure of a side.
_VERDICTS_ABOUT_BOTH = (*AGREEING, "diverges", "incomparable")


def word(row: Change) -> str:
    """Gives the change as a table shows it. Failures are in capitals, so that they stand out without colour."""
    if row.fails:
        return row.change.upper()
    if row.accepted:
        return f"({row.change})"
    return row.change


def cells(changes: Changes, row: Change) -> str:
    """Names the row's pair of cells. If their labels differ only in the first part, the rest is said once."""
    old_label = _label(changes.old, row.old.cell)
    new_label = _label(changes.new, row.new.cell)

    old_first, *old_rest = old_label.split(", ")
    new_first, *new_rest = new_label.split(", ")
    if old_rest == new_rest:
        return ", ".join([from_to(old_first, new_first), *new_rest])
    return f"{old_label} to {new_label}"


def detail(changes: Changes, row: Change) -> str:
    """Describes a row in one line."""
    if row.comparison is None:
        return _absences(changes, row)

    parts = _failures(row)
    if parts:
        if row.comparison.verdict in _VERDICTS_ABOUT_BOTH:
            parts.append(f"New against old: {_difference(row.comparison)}")
    elif row.change == "changed":
        parts.append(f"New against old: {_difference(row.comparison)}")
    else:
        parts.append(_difference(row.comparison))

    # What [[accept]] covers is said once, for the change as a whole.
    reasons = sentences.reasons_of(row.accepted_by)
    if reasons:
        parts.append(sentences.acceptance(reasons, is_whole=row.accepted))
    return " ".join(parts)


def _label(side: Side, cell: CellRecord | None) -> str:
    if cell is None:
        return "no cell"
    return side.label(cell)


def _difference(comparison: Comparison) -> str:
    return sentences.detail(dataclasses.replace(comparison, accepted_by=[]), _SIDE_NAMES)


def _failures(row: Change) -> list[str]:
    """Says how each side fails by itself."""
    found = []
    if row.worked_nowhere:
        found.append("It worked on neither side, so no value was compared.")

    if row.old.failures and row.new.failures and row.fail_alike:
        return [*found, f"Both sides fail alike. {_first_failure(row.new)}"]

    if row.new.failures:
        found.append(f"The new side fails. {_first_failure(row.new)}")
    if row.old.failures:
        found.append(f"The old side failed. {_first_failure(row.old)}")
    return found


def _first_failure(standing: Standing) -> str:
    """Describes the first of a side's failures, and prefers one that [[accept]] does not cover."""
    failure = max(standing.failures, key=lambda row: row.fails)
    own, other = sides(failure)
    comparison = dataclasses.replace(failure.comparison, accepted_by=[], drift=None)
    text = sentences.detail(comparison, (own, other), failure.wrong)

    if failure.verdict == "diverges" and failure.against != "same":
        return f"{own} against {other}: {text}"
    return text


def _absences(changes: Changes, row: Change) -> str:
    """Says why there was nothing to compare."""
    parts = []
    if not row.old.ran:
        parts.append(_absence(row, row.old, changes.old, "old"))
    if not row.new.ran:
        parts.append(_absence(row, row.new, changes.new, "new"))
    return " ".join(parts)


def _absence(row: Change, standing: Standing, side: Side, name: str) -> str:
    if standing.cell is None:
        return f"The {name} side has no such cell; run it there, or leave it out with --cell."
    if row.case not in side.results.cases:
        return f"The {name} side has no case {row.case}; run it there, or name the others with --case."
    if row.mode not in side.results.cases[row.case].modes:
        return f"The {name} side has no mode {row.mode}; run it there, or name the others with --mode."
    if standing.arm is None:
        return f"The {name} side's results do not hold this arm; run it, or merge in the shard that has it."

    reason = standing.arm.evidence.detail
    for failure in standing.failures:
        if not reason:
            reason = failure.comparison.reason
    return sentence(f"It did not run on the {name} side: {reason or 'no reason is recorded'}")
