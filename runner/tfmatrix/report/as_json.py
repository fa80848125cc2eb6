"""The rows as JSON. Keys may be added, and never change their meaning."""

import dataclasses
import json
import math
from typing import Any

from tfmatrix.judge.rows import Row
from tfmatrix.report.model import Report
from tfmatrix.store.documents import FORMAT, CellRecord


def cell_json(cell: CellRecord, label: str) -> dict[str, Any]:
    """The axes that were asked for. A Keras that was left open is given as it resolved."""
    keras = cell.axes["keras"]
    resolved = cell.in_effect.get("keras") or cell.packages.get("keras") or keras
    about = {"keras": resolved if keras == "default" else keras, "backend": cell.backend or None}
    return {**cell.selectable, **about, "name": cell.name or None, "label": label, "emulated": cell.emulated}


def _row(report: Report, row: Row) -> dict[str, Any]:
    comparison = row.comparison
    return {
        "case": row.case,
        "mode": row.mode,
        "against": row.against,
        "verdict": row.verdict,
        "cell": cell_json(row.cell, report.label(row.cell)),
        **dataclasses.asdict(comparison.measures),
        "detail": report.detail(row),
        "fails": row.fails,
        "accepted": comparison.accepted,
        "against_mode": row.other[1],
        "failing": [finding.name for finding in comparison.failing],
        "wrong": [report.sides(row)[side] for side in row.wrong],
        "notes": report.notes_of(row),
        "drift": dataclasses.asdict(comparison.drift) if comparison.drift else None,
    }


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def dumps(document: dict[str, Any]) -> str:
    """Strict JSON, which has no NaN."""
    return json.dumps({"format": FORMAT, **_finite(document)}, indent=1) + "\n"


def render(report: Report) -> str:
    manifest, recorded = (
        report.results.manifest,
        {"machine", "in_effect", "warnings", "runtime", "lock_name", "packages"},
    )
    cells = [{**cell_json(c, report.label(c)), "recorded": c.model_dump(include=recorded)} for c in report.cells]
    return dumps(
        {
            "summary": report.summary(),
            "created": manifest.created,
            "baseline": manifest.baseline,
            "rows": [_row(report, row) for row in report.rows],
            "cells": cells,
            "explanations": [explanation.model_dump() for explanation in manifest.explanations],
        }
    )
