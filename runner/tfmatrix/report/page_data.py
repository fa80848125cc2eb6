"""What the page opens under a row. Hundreds of cells repeat themselves, so each text and list is held once."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import FAILING, ORDER
from tfmatrix.report.model import Report, printable

Pool = dict[Hashable, int]
_LOG_CHARACTERS = 2000


def _number_in(pool: Pool, value: Hashable) -> int:
    return pool.setdefault(value, len(pool))


def _short(value: float | None) -> float | None:
    return None if value is None or not math.isfinite(value) or value > 1e300 else float(f"{value:.2g}")


def _tensors(comparison: Comparison, texts: Pool) -> tuple[tuple[object, ...], ...]:
    """In the order in which the step returned them, which for gradients is the model's depth."""
    found = []
    for finding in comparison.findings:
        tensor: tuple[object, ...] = (_number_in(texts, printable(finding.name)), ORDER.index(finding.verdict))
        if finding.verdict != "identical":
            figures = comparison.figures.get(finding.name)
            tensor += (*map(_short, (finding.difference, finding.gap, finding.noise, finding.visible)),)
            tensor += (_short(figures.largest) if figures else None,)
            if finding.verdict in FAILING:
                example = f" ({figures.values[0]} against {figures.values[1]})" if figures else ""
                tensor += (_number_in(texts, printable(finding.why + example)),)
        found.append(tensor)
    return tuple(found)


def _log(report: Report, row: Row) -> str:
    places = ((row.cell.id, row.mode), row.other)
    arms = (report.results.find(row.case, *places[side]) for side in row.comparison.culprits[:1])
    return "\n".join(arm.evidence.log[-_LOG_CHARACTERS:].strip() for arm in arms if arm)


def _row(report: Report, row: Row, texts: Pool, lists: Pool) -> dict[str, Any]:
    explained = [
        f"Explained: {found.summary}"
        for found in report.results.manifest.explanations
        if (found.case, found.cell, found.mode, found.against) == (row.case, row.cell.id, row.mode, row.against)
    ]
    title = f"{report.title(row)}, in [{report.label(row.cell)}]: {row.verdict}"
    words = [title, _log(report, row), report.detail(row), *explained, *(f"Note: {n}" for n in report.notes_of(row))]
    return {
        "texts": [_number_in(texts, printable(text)) for text in words],
        "tensors": _number_in(lists, _tensors(row.comparison, texts)),
        "drift": dataclasses.asdict(dataclasses.replace(drift, scalars={})) if (drift := row.comparison.drift) else 0,
    }


def of(report: Report, symbols: dict[str, str]) -> dict[str, Any]:
    texts: Pool = {}
    lists: Pool = {}
    rows = [_row(report, row, texts, lists) for row in report.rows]
    verdicts = [{"word": word, "symbol": symbols[word], "fails": word in FAILING} for word in ORDER]
    return {"rows": rows, "texts": list(texts), "tensors": list(lists), "verdicts": verdicts}
