"""The data for what the page opens under a row. `templates/page.js` reads its lists by position."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import FAILING, ORDER, Finding
from tfmatrix.report.escaping import printable
from tfmatrix.report.model import Report
from tfmatrix.report.sentences import HUGE_DIFFERENCE

_LOG_CHARACTERS = 2000
_NO_DRIFT = 0  # false to JavaScript, and shorter than null


class _Pool:
    """Holds each value once, under a number, because hundreds of cells repeat themselves."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def add(self, value: Hashable) -> int:
        """Returns the place of the value in `values()`."""
        return self._numbers.setdefault(value, len(self._numbers))

    def values(self) -> list[Hashable]:
        return list(self._numbers)


def of(report: Report, symbols: dict[str, str]) -> dict[str, Any]:
    texts = _Pool()
    tensor_lists = _Pool()

    rows = []
    for row in report.rows:
        text_numbers = [texts.add(printable(text)) for text in _texts(report, row)]
        # The tensors keep the order in which the step returned them, which for gradients is the model's depth.
        tensors = tuple(_tensor(finding, row.comparison, texts) for finding in row.comparison.findings)
        rows.append({"texts": text_numbers, "tensors": tensor_lists.add(tensors), "drift": _drift(row)})

    verdicts = [{"word": word, "symbol": symbols[word], "fails": word in FAILING} for word in ORDER]
    return {"rows": rows, "texts": texts.values(), "tensors": tensor_lists.values(), "verdicts": verdicts}


def _texts(report: Report, row: Row) -> list[str]:
    """Lists a row's title, its log, and then its paragraphs."""
    title = f"{report.title(row)}, in [{report.label(row.cell)}]: {row.verdict}"
    texts = [title, _log(report, row), report.detail(row)]

    this_row = (row.case, row.cell.id, row.mode, row.against)
    for explanation in report.results.manifest.explanations:
        explained_row = (explanation.case, explanation.cell, explanation.mode, explanation.against)
        if explained_row == this_row:
            texts.append(f"Explained: {explanation.summary}")

    for note in report.notes_of(row):
        texts.append(f"Note: {note}")
    return texts


def _log(report: Report, row: Row) -> str:
    """Gives the end of the log of the row's first arm that failed, if one did."""
    if not row.comparison.culprits:
        return ""

    arms = ((row.cell.id, row.mode), row.other)
    cell_id, mode = arms[row.comparison.culprits[0]]
    arm = report.results.find(row.case, cell_id, mode)
    if arm is None:
        return ""
    return arm.evidence.log[-_LOG_CHARACTERS:].strip()


def _tensor(finding: Finding, comparison: Comparison, texts: _Pool) -> tuple[object, ...]:
    """Lists a tensor's name and verdict, then its figures if it differs, and then the reason if it fails."""
    fields: list[object] = [texts.add(printable(finding.name)), ORDER.index(finding.verdict)]
    if finding.verdict == "identical":
        return tuple(fields)

    elementwise = comparison.figures.get(finding.name)
    largest = elementwise.largest if elementwise else None
    for figure in (finding.difference, finding.gap, finding.noise, finding.visible, largest):
        fields.append(_two_digits(figure))

    if finding.verdict in FAILING:
        why = finding.why
        if elementwise:
            ours, theirs = elementwise.values
            why += f" ({ours} against {theirs})"
        fields.append(texts.add(printable(why)))
    return tuple(fields)


def _two_digits(value: float | None) -> float | None:
    if value is None or not math.isfinite(value) or value > HUGE_DIFFERENCE:
        return None
    return float(f"{value:.2g}")


def _drift(row: Row) -> object:
    """Gives the curves to plot, which do not include the scalars."""
    if row.comparison.drift is None:
        return _NO_DRIFT
    return dataclasses.asdict(dataclasses.replace(row.comparison.drift, scalars={}))
