"""What one row is called, and what is said about it."""

from tfmatrix.judge.rows import Row
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.report import sentences


def word(row: Row) -> str:
    """Gives the verdict as a table shows it. Failures are in capitals, so that they stand out without colour."""
    if row.fails:
        return row.verdict.upper()
    if row.comparison.accepted:
        return f"({row.verdict})"
    return row.verdict


def other_mode(row: Row) -> str:
    """Gives the mode of the arm that the row's own arm is compared with."""
    _cell, mode = row.other
    return mode


def shown_against(row: Row) -> str:
    """Gives the kind of comparison that a table files the row under. The first mode's repeat goes with the modes."""
    if row.against == "repeat":
        return "mode"
    return row.against


def sides(row: Row) -> tuple[str, str]:
    """Names the row's own arm, and the one that it is compared with."""
    if row.against == "baseline":
        return "this cell", "the baseline"
    if other_mode(row) == REFERENCE:
        return row.mode, "the reference"
    return row.mode, other_mode(row)


def title(row: Row, modes: str) -> str:
    """Says what the row compares. `modes` is its mode, or those of all the rows that it stands for."""
    if row.against == "repeat":
        return f"{row.case}, {modes}"
    if row.against == "same":
        return f"{row.case}, {modes}, SAME pairs"
    _own, other = sides(row)
    return f"{row.case}, {modes} against {other}"


def detail(row: Row) -> str:
    return sentences.detail(row.comparison, sides(row), row.wrong)
