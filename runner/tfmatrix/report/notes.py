"""The notes of a run: what a reader should know, though it changes no verdict."""

from collections.abc import Iterable, Mapping, Sequence

from tfmatrix.judge import known, unchecked
from tfmatrix.judge.rows import Row
from tfmatrix.plan import axes
from tfmatrix.report.findings import drifts
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import distinct, listed, ratio, sentence
from tfmatrix.store.documents import CellRecord, Evidence
from tfmatrix.store.results import Results

_MOST_OUTPUTS_LISTED = 8


def about_case(results: Results, case: str, rows: Sequence[Row]) -> list[str]:
    """Lists the notes that come from all of a case's rows together."""
    found = []

    drifting = [row for row in rows if row.against == "mode" and drifts(row)]
    if drifting:
        found.append(_effect_of_determinism(drifting))

    if unchecked.only_repeats(rows):
        found.append(
            "it was compared only with its own repeat, which shows no fault that both runs share; "
            "add a mode, a cell or a `reference`"
        )
    return found + about_outputs(unchecked.evidence_of(results, case))


def about_outputs(arms: Iterable[Evidence]) -> list[str]:
    """Names the outputs that have no number to compare in any of a case's arms."""
    found = []

    outputs = unchecked.outputs_without_numbers(arms)
    if outputs.not_finite:
        found.append(
            f"Only NaN or infinity in every cell and mode: {listed(outputs.not_finite, most=_MOST_OUTPUTS_LISTED)}. "
            "No finite number was compared there"
        )
    if outputs.none:
        found.append(
            f"None in every cell and mode: {listed(outputs.none, most=_MOST_OUTPUTS_LISTED)}. "
            "That points at the code, not at TensorFlow: if it is a gradient, no tape recorded a differentiable "
            "path to it, as when an inner gradient is taken outside the outer tape"
        )
    return found


def paragraphs(
    results: Results,
    cells: Sequence[CellRecord],
    by_case: Mapping[str, Sequence[Row]],
    case_notes: Mapping[str, Sequence[str]],
) -> list[Paragraph]:
    """Lists every note once, under the name of what it is about."""
    found = []
    for cell in cells:
        for warning in cell.warnings:
            found.append(_note(results.labels[cell.id], warning))

    found += _on_unlike_releases(cells)

    all_rows: list[Row] = []
    for case, rows in by_case.items():
        all_rows += rows
        for text in _without_warnings(rows, case_notes[case]):
            found.append(_note(case, text))

    for case in results.manifest.merged_from_other_code:
        found.append(_note(case, "the merged parts ran different code in one cell, and the one that ran last was kept"))

    for explanation in results.manifest.explanations:
        found.append(_note(f"{explanation.case}, {explanation.mode}, explained", explanation.summary))

    # An entry may be needed by a part of the matrix that these rows lack.
    has_every_cell = len(cells) == len(results.manifest.cells)
    has_every_case = len(by_case) == len(results.cases)
    has_run = all(row.verdict != "not-run" for row in all_rows)
    if has_every_cell and has_every_case and has_run:
        found += _unused_accepts(results, all_rows)
    return found


def _on_unlike_releases(cells: Sequence[CellRecord]) -> list[Paragraph]:
    """A version such as 2.22 or nightly may stand for another release on each platform."""
    platforms_by_asked: dict[str, dict[str, list[str]]] = {}
    for cell in cells:
        used = cell.in_effect.get(axes.TENSORFLOW.name)
        if used:
            platforms = platforms_by_asked.setdefault(cell.axes[axes.TENSORFLOW.name], {})
            platforms.setdefault(used, []).append(cell.axes[axes.PLATFORM.name])

    found = []
    for asked, platforms in platforms_by_asked.items():
        if len(platforms) > 1:
            releases = [f"{used} on {listed(distinct(names))}" for used, names in platforms.items()]
            found.append(_note(f"TensorFlow {asked}", f"it stands for different releases: {'; '.join(releases)}"))
    return found


def _note(heading: str, text: str) -> Paragraph:
    return Paragraph(heading, sentence(text))


def _without_warnings(rows: Sequence[Row], case_notes: Sequence[str]) -> list[str]:
    """Lists the notes of one case's rows, but for the warnings of their cells, which are given cell by cell."""
    found = []
    for row in rows:
        for note in (*row.notes, *case_notes):
            if note not in row.cell.warnings:
                found.append(note)
    return distinct(found)


def _unused_accepts(results: Results, rows: Sequence[Row]) -> list[Paragraph]:
    used = []
    for row in rows:
        used += row.comparison.accepted_by

    found = []
    for accept in results.manifest.accept:
        if accept not in used and not known.is_only_for_harmless(accept):
            found.append(_note("[[accept]]", f'the entry for {accept.case} ("{accept.reason}") matches no failure'))
    return found


def _effect_of_determinism(drifting: Sequence[Row]) -> str:
    """Says what op determinism does to the drift, by the first two rows that differ in nothing else."""
    for row in drifting:
        if not row.cell.axes[axes.DETERMINISM.name]:
            continue
        axes_without = {**row.cell.axes, axes.DETERMINISM.name: False}
        for other in drifting:
            if other.mode == row.mode and other.cell.axes == axes_without:
                return _compare_drifts(with_determinism=row, without=other)
    return "to see whether op determinism changes the drift, add a [[cell]] with `determinism = true`"


def _compare_drifts(with_determinism: Row, without: Row) -> str:
    drift_with = with_determinism.comparison.drift
    drift_without = without.comparison.drift
    assert drift_with and drift_without

    ends = (
        f"the modes end {ratio(drift_with.between[-1])} apart with it, and {ratio(drift_without.between[-1])} without"
    )
    if drift_with == drift_without:
        return f"op determinism changes nothing: {ends}"
    return f"op determinism does not close the gap: {ends}"
