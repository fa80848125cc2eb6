"""A comparison as JSON. Keys may be added, and never change their meaning."""

import dataclasses
from typing import Any

from tfmatrix.judge.changes import Change
from tfmatrix.judge.measures import Measures
from tfmatrix.report.as_json import cell_json, dumps
from tfmatrix.report.upgrade.model import Upgrade


def _row(upgrade: Upgrade, row: Change) -> dict[str, Any]:
    old, new = (
        cell_json(cell, side.label(cell)) if cell else None
        for side, cell in ((upgrade.changes.old, row.old.cell), (upgrade.changes.new, row.new.cell))
    )
    return {
        "case": row.case,
        "mode": row.mode,
        "old": old,
        "new": new,
        "change": row.change,
        "detail": upgrade.detail(row),
        "fails": row.fails,
        "accepted": row.accepted,
        "verdict": row.comparison.verdict if row.comparison else None,
        **dataclasses.asdict(row.comparison.measures if row.comparison else Measures()),
        "notes": row.notes,
    }


def render(upgrade: Upgrade) -> str:
    packages = [
        {"between": found.title, "name": name, "old": old, "new": new}
        for found in upgrade.packages()
        for name, (old, new) in found.versions.items()
    ]
    return dumps(
        {
            "summary": upgrade.answer(),
            "fails": upgrade.changes.fails,
            "rows": [_row(upgrade, row) for row in upgrade.rows],
            "unpaired": [{"side": side, "label": label} for side, label in upgrade.unpaired()],
            "packages": packages,
            "notes": upgrade.notes(),
        }
    )
