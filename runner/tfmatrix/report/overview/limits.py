"""What a run did not check, and what else a reader should know."""

from collections.abc import Mapping, Sequence

from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.report import drift_words, findings, row_words, weak_rows
from tfmatrix.report.overview.problem_words import cells_in_words
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import both, distinct, listed, percentage, sentence
from tfmatrix.store.results import Results

_MOST_CASES_NAMED = 3


def smallest_difference(rows: Sequence[Row]) -> str:
    """Says how large a fault could hide in the comparisons that pass."""
    noisy = {row.case for row in rows if weak_rows.is_weak(row.comparison)}
    sizes = []
    for row in rows:
        typical = row.comparison.measures.smallest_visible_fault
        if typical and row.verdict in AGREEING and row.against != "repeat" and row.case not in noisy:
            sizes.append(typical)
    if not sizes:
        return ""

    text = f"Differences under about {percentage(max(sizes))} would not show"
    if noisy:
        return f"{text}, and larger ones could hide in {listed(sorted(noisy), most=_MOST_CASES_NAMED)}."
    return f"{text}."


def noisy_cases(rows: Sequence[Row]) -> list[str]:
    """Names the cases in whose passing comparisons a fault of 1% or more could hide."""
    by_case: dict[str, list[Row]] = {}
    for row in rows:
        if weak_rows.is_weak(row.comparison):
            by_case.setdefault(row.case, []).append(row)

    cases_by_text: dict[str, list[str]] = {}
    for case, weak in by_case.items():
        looks = [row.comparison.second_look for row in weak if row.comparison.second_look]
        look = max(looks, key=lambda each: each.blind_spot)
        size = f"of up to {percentage(look.blind_spot)}" if look.blind_spot < 1 else "of any size in one tensor"
        advice = f", since {look.why_weak}" if look.why_weak else "; `tfmatrix run --closer` looks closer"
        cases_by_text.setdefault(f"a fault {size} could hide{advice}", []).append(case)
    return [_about(cases, text) for text, cases in cases_by_text.items()]


def impossible(results: Results, by_case: Mapping[str, Sequence[Row]]) -> list[str]:
    """Says which modes and configurations could not be tried, and why."""
    rows_by_reason: dict[str, list[Row]] = {}
    for rows in by_case.values():
        for row in rows:
            if row.verdict == "unsupported" and row.against != "baseline":
                rows_by_reason.setdefault(row.comparison.reason, []).append(row)

    found = []
    for reason, rows in rows_by_reason.items():
        modes = both(distinct(row.mode for row in rows))
        cells = cells_in_words(results, distinct(row.cell.id for row in rows))
        found.append(_about(distinct(row.case for row in rows), f"{modes} mode on {cells} is not possible: {reason}"))
    return found


def long_runs(by_case: Mapping[str, Sequence[Row]]) -> list[str]:
    """Says how far two sides drift apart over a case's STEPS."""
    found = []
    for rows in by_case.values():
        row = next(filter(findings.drifts, rows), None)
        if row and row.comparison.drift:
            comparing = row_words.title(row, row.mode)
            found.append(f"{comparing}: {drift_words.describe(row.comparison.drift, row_words.sides(row))}")
    return found


def once_each(notes: Sequence[Paragraph]) -> list[str]:
    """A note that several cases or configurations share is given once."""
    subjects_by_text: dict[str, list[str]] = {}
    for note in notes:
        subjects_by_text.setdefault(note.text, []).append(note.heading)
    return [_about(subjects, text) for text, subjects in subjects_by_text.items()]


def _about(subjects: Sequence[str], text: str) -> str:
    return sentence(f"{listed(subjects, most=_MOST_CASES_NAMED)}: {text}")
