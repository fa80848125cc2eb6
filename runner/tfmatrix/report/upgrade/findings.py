"""The findings of `compare`, in sections. Rows that tell the same story share one paragraph."""

import collections
from collections.abc import Hashable

from tfmatrix.judge.changes import Change, Changes
from tfmatrix.report import known_words
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import both, distinct, listed
from tfmatrix.report.upgrade import row_words

_TITLE_OF_CHANGE = {
    "broke": "What broke",
    "changed": "What changed",
    "unknown": "What is unknown",
    "fixed": "What was fixed",
}
_KNOWN = "Known differences"
_FAILS_ON_BOTH = "What fails on both sides"
_AMPLIFIED = "Amplified round-off"
_ONLY_RAN = "What only ran"
_TITLES = (*_TITLE_OF_CHANGE.values(), _FAILS_ON_BOTH, _AMPLIFIED, _ONLY_RAN)
ONLY_FOR_VERBOSE = (_AMPLIFIED, _ONLY_RAN)


def sections(changes: Changes) -> dict[str, list[Paragraph]]:
    """Gives the paragraphs of each section that has any, by its title."""
    differences = known_words.in_any(row.comparison for row in changes.rows)

    found = {}
    for title in _TITLES:
        rows = [row for row in changes.rows if _section_of(row) == title]
        if rows:
            found[title] = _paragraphs(changes, rows)
        if differences and title == _TITLE_OF_CHANGE["changed"]:
            found[_KNOWN] = [known_words.paragraph(difference) for difference in differences]
    return found


def _section_of(row: Change) -> str | None:
    if row.change != "same":
        return _TITLE_OF_CHANGE[row.change]
    if row.new.failures:
        return _FAILS_ON_BOTH
    if row.comparison and row.comparison.verdict == "amplified":
        return _AMPLIFIED
    if row.comparison and row.comparison.verdict == "ran":
        return _ONLY_RAN
    return None


def _paragraphs(changes: Changes, rows: list[Change]) -> list[Paragraph]:
    groups: dict[Hashable, list[Change]] = collections.defaultdict(list)
    for row in rows:
        groups[_story(changes, row)].append(row)
    return [_paragraph(changes, group) for group in groups.values()]


def _story(changes: Changes, row: Change) -> Hashable:
    """Gives a key that is equal for the rows that one paragraph can stand for."""
    failures = frozenset(failure.verdict for failure in row.old.failures + row.new.failures)
    outcome = (row.case, row.fails, failures)
    if row.comparison is None:
        return (outcome, row_words.detail(changes, row))
    return (outcome, row.comparison.verdict, len(row.comparison.failing), known_words.attribution(row.comparison))


def _paragraph(changes: Changes, rows: list[Change]) -> Paragraph:
    """Tells the story of some rows, with the figures of the one that differs most."""
    example = max(rows, key=_difference)
    modes = distinct(row.mode for row in rows)

    heading = f"{example.case}, {both(modes)}"
    source_of_figures = example.mode
    if len(changes.pairs) > 1:
        pairs = distinct(f"[{row_words.cells(changes, row)}]" for row in rows)
        heading += f", in {listed(pairs)}"
        source_of_figures += f" in [{row_words.cells(changes, example)}]"

    text = row_words.detail(changes, example)
    if len(rows) > 1 and example.comparison and example.comparison.findings:
        text += f" (Figures: {source_of_figures}.)"
    return Paragraph(f"{heading}: {row_words.word(example)}", text, example.fails)


def _difference(row: Change) -> float:
    if row.comparison is None:
        return 0
    return row.comparison.measures.difference or 0
