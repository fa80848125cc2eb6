"""What to say of a second look, and of the passing rows in which a large fault could still hide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfmatrix.judge.changes import Change
from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import SecondLook
from tfmatrix.report.phrases import both, counted, distinct, listed, ratio, sentence

PINNED = "with the ReLU and max-pool decisions pinned"

_MOST_CASES_LISTED = 3
_USE_THE_FLAG = "`tfmatrix run --closer` takes a second look at such rows."


@dataclass(frozen=True)
class _WeakRow:
    case: str
    mode: str
    look: SecondLook


def summary(rows: Sequence[Row | Change]) -> str:
    """Says which rows of a run or of `compare` are weak, and what to do about it. It is empty if none is."""
    weak = []
    for row in rows:
        comparison = row.comparison
        if comparison and comparison.second_look and is_weak(comparison) and not row.fails:
            weak.append(_WeakRow(row.case, row.mode, comparison.second_look))
    return _summary(weak)


def is_weak(comparison: Comparison) -> bool:
    return comparison.second_look is not None and comparison.second_look.is_weak and not comparison.fails


def about_second_look(comparison: Comparison) -> str:
    """Says what a second look did for a passing comparison. It is empty if none was asked for, though it may help."""
    look = comparison.second_look
    if look is None or not (look.was_taken or look.why_weak):
        return ""
    if look.is_weak:
        return sentence(f"It is weak, and a second look cannot settle it: {look.why_weak}")
    return f"A second look, {PINNED}, saw no fault; one under {ratio(look.blind_spot)} could still hide."


def as_json(comparison: Comparison | None) -> dict[str, Any]:
    """Gives the keys of a row that are about its second look."""
    if comparison is None or comparison.second_look is None:
        return {"weak": False, "second_look": False, "why_weak": None}
    look = comparison.second_look
    return {"weak": is_weak(comparison), "second_look": look.was_taken, "why_weak": look.why_weak or None}


def _summary(weak: Sequence[_WeakRow]) -> str:
    if not weak:
        return ""

    verb = "is" if len(weak) == 1 else "are"
    largest = max(row.look.blind_spot for row in weak)
    fault = f"a fault under {ratio(largest)}" if largest < 1 else "a fault of any size in one tensor"
    parts = [f"{counted(len(weak), 'row')} {verb} weak, in {_places(weak)}: {fault} could hide."]

    cases_by_reason: dict[str, list[str]] = {}
    for row in weak:
        if row.look.why_weak:
            cases_by_reason.setdefault(row.look.why_weak, []).append(row.case)
        else:
            parts.append(_USE_THE_FLAG)

    for reason, cases in list(cases_by_reason.items())[:_MOST_CASES_LISTED]:
        names = listed(distinct(cases), most=_MOST_CASES_LISTED)
        parts.append(sentence(f"A second look cannot settle {names}: {reason}"))
    return " ".join(distinct(parts))


def _places(weak: Sequence[_WeakRow]) -> str:
    modes_by_case: dict[str, list[str]] = {}
    for row in weak:
        modes_by_case.setdefault(row.case, []).append(row.mode)

    places = [f"{case} ({both(distinct(modes))})" for case, modes in modes_by_case.items()]
    return listed(places, most=_MOST_CASES_LISTED)
