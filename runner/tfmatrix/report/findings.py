"""The findings of a run. Rows that tell the same story share one paragraph."""

import collections
from collections.abc import Hashable, Mapping, Sequence

from tfmatrix.judge.pairs import OURS
from tfmatrix.judge.rows import Row
from tfmatrix.report import row_words, sentences
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import both, distinct, listed
from tfmatrix.store.results import Results

_MOST_CELLS_LISTED = 6
# A list of fewer cells is as short as "in every cell but".
_FEWEST_CELLS_FOR_EXCEPTION = 3


def paragraphs(results: Results, rows: Sequence[Row], by_case: Mapping[str, Sequence[Row]]) -> list[Paragraph]:
    """Writes a paragraph for each story that the rows tell, with the failures first."""
    groups: dict[Hashable, list[Row]] = collections.defaultdict(list)
    for row in rows:
        if _is_notable(row):
            groups[_story(row)].append(row)

    found = []
    for group in groups.values():
        cells_of_case = {row.cell.id for row in by_case[group[0].case]}
        found.append(_paragraph(results, group, cells_of_case))
    return sorted(found, key=lambda paragraph: not paragraph.fails)


def drifts(row: Row) -> bool:
    """Tells whether the row's two arms are apart after any of the case's STEPS."""
    drift = row.comparison.drift
    return drift is not None and any(drift.between)


def _is_notable(row: Row) -> bool:
    if drifts(row):
        return True
    if row.verdict == "round-off":
        return row.comparison.measures.over_tolerance > 0
    return row.verdict != "identical"


def _story(row: Row) -> Hashable:
    """Gives a key that is equal for the rows that one paragraph can stand for."""
    comparison = row.comparison
    outcome = (row.case, row.verdict, row.fails)
    if comparison.reason and row.verdict != "incomparable":
        return (outcome, comparison.reason)
    if row.verdict == "unstable":
        return outcome

    worst_tensor = None
    if row.fails and comparison.failing:
        worst_tensor = comparison.failing[0].name
    mode = row.mode if row.against == "mode" else None
    return (outcome, row.against, mode, row.wrong, worst_tensor, comparison.reason)


def _paragraph(results: Results, rows: list[Row], cells_of_case: set[str]) -> Paragraph:
    example = _example(results, rows)

    arms = _arms_without_values(rows)
    if arms:
        # What became of an arm is told once, however many rows carry it.
        cells = distinct(cell for cell, _mode in arms)
        modes = distinct(mode for _cell, mode in arms)
        heading = f"{example.case}, {both(modes)}"
        text = sentences.detail(example.comparison, ("this arm", "this arm"), say_where=False)
    else:
        cells = distinct(row.cell.id for row in rows)
        modes = distinct(row.mode for row in rows)
        heading = row_words.title(example, both(modes))
        text = row_words.detail(example)
        if len(rows) > 1 and example.comparison.findings:
            text += f" (Figures: {example.mode} in [{results.labels[example.cell.id]}].)"

    where = _where(results, cells, cells_of_case)
    if where:
        heading += f", {where}"
    return Paragraph(f"{heading}: {row_words.word(example)}", text, example.fails)


def _example(results: Results, rows: list[Row]) -> Row:
    """Picks the row whose figures the paragraph gives, which is the baseline's if it has one."""
    for row in rows:
        if row.cell.id == results.manifest.baseline:
            return row
    return rows[0]


def _arms_without_values(rows: list[Row]) -> list[tuple[str, str]]:
    """Lists the cell and the mode of each arm that failed or only ran, whatever it was compared with."""
    found = []
    for row in rows:
        arms = ((row.cell.id, row.mode), row.other)
        if row.verdict == "ran":
            found.append(arms[OURS])

        culprits = row.comparison.culprits
        if row.comparison.reason:  # that is the first one's. The other may have its own, and has a row to give it.
            culprits = culprits[:1]
        for side in culprits:
            found.append(arms[side])
    return found


def _where(results: Results, cells: list[str], cells_of_case: set[str]) -> str:
    """Names some of a case's cells as briefly as it can. It is empty if the case has no other cell."""
    if set(cells) == cells_of_case:
        if len(cells) == 1:
            return ""
        return "in every cell"

    if len(cells) == len(cells_of_case) - 1 and len(cells) >= _FEWEST_CELLS_FOR_EXCEPTION:
        exception = cells_of_case.difference(cells).pop()
        return f"in every cell but [{results.labels[exception]}]"

    labels = [f"[{results.labels[cell]}]" for cell in cells]
    return f"in {listed(labels, most=_MOST_CELLS_LISTED)}"
