"""The rows as JSON. Keys may be added, and never change their meaning."""

import dataclasses
import json
import math
from typing import Any

from tfmatrix.judge.rows import Row
from tfmatrix.judge.rule import RULE_VERSION
from tfmatrix.plan import axes
from tfmatrix.report import costs, known_words, row_words, weak_rows
from tfmatrix.report.model import Report
from tfmatrix.report.overview.model import Overview
from tfmatrix.report.overview.problem_words import Told
from tfmatrix.store.documents import FORMAT, CellRecord

# The fields of a cell that say what the run found, as opposed to what was asked for.
_RECORDED = {"machine", "nodes", "in_effect", "warnings", "runtime", "lock_name", "packages", "mode_locks"}


def render(report: Report) -> str:
    manifest = report.results.manifest
    overview = Overview(report)

    cells = []
    for cell in report.cells:
        described = cell_json(cell, report.label(cell))
        described["recorded"] = cell.model_dump(include=_RECORDED)
        cells.append(described)

    return dumps(
        {
            "summary": report.summary(),
            "answer_in_words": overview.answer(),
            "findings": [_finding(report, told) for told in overview.problems],
            "created": manifest.created,
            "baseline": manifest.baseline,
            "rows": [_row(report, row) for row in report.rows],
            "known": [known_words.as_json(difference) for difference in report.known()],
            "cells": cells,
            "explanations": [explanation.model_dump() for explanation in manifest.explanations],
        }
    )


def dumps(document: dict[str, Any]) -> str:
    """Writes a document as strict JSON, after the versions of the format and of the rule.

    Verdicts are worked out whenever results are read, so the same results may get others under a later rule.
    """
    versions = {"format": FORMAT, "rule": RULE_VERSION}
    return json.dumps(versions | _finite(document), indent=1) + "\n"


def cell_json(cell: CellRecord, label: str) -> dict[str, Any]:
    """Describes a cell by the axes that were asked for. A Keras that was left open is given as it resolved."""
    keras = cell.axes[axes.KERAS.name]
    if keras == axes.DEFAULT:
        keras = cell.in_effect.get(axes.KERAS.name) or cell.packages.get("keras") or axes.DEFAULT

    return {
        **cell.selectable,
        axes.KERAS.name: keras,
        "backend": cell.backend or None,
        "name": cell.name or None,
        "label": label,
        "emulated": cell.emulated,
    }


def _finding(report: Report, told: Told) -> dict[str, Any]:
    return {
        "case": told.problem.case,
        "summary": f"{told.heading}.",
        "detail": told.text,
        "cells": [report.results.labels[cell] for cell in told.problem.cell_ids],
        "modes": told.problem.modes,
        "next": told.command or None,
    }


def _row(report: Report, row: Row) -> dict[str, Any]:
    comparison = row.comparison
    side_names = report.sides(row)
    drift = dataclasses.asdict(comparison.drift) if comparison.drift else None
    return {
        "case": row.case,
        "mode": row.mode,
        "against": row.against,
        "verdict": row.verdict,
        "cell": cell_json(row.cell, report.label(row.cell)),
        **dataclasses.asdict(comparison.measures),
        **weak_rows.as_json(comparison),
        **costs.as_json(costs.of_row(report.results, row)),
        "detail": report.detail(row),
        "fails": row.fails,
        "accepted": comparison.accepted,
        "against_mode": row_words.other_mode(row),
        "failing": [finding.name for finding in comparison.failing],
        "known": known_words.names(comparison),
        "wrong": [side_names[side] for side in row.wrong],
        "notes": report.notes_of(row),
        "drift": drift,
    }


def _finite(value: Any) -> Any:
    """Replaces each NaN and infinity with None, since strict JSON has neither."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
