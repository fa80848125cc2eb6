"""A comparison as JSON. Keys may be added, and never change their meaning."""

import dataclasses
from typing import Any

from tfmatrix.judge.changes import Change
from tfmatrix.judge.measures import Measures
from tfmatrix.judge.sides import Side
from tfmatrix.report import costs, known_words, weak_rows
from tfmatrix.report.as_json import cell_json, dumps
from tfmatrix.report.upgrade.model import Upgrade
from tfmatrix.store.documents import CellRecord


def render(upgrade: Upgrade) -> str:
    return dumps(body(upgrade))


def body(upgrade: Upgrade) -> dict[str, Any]:
    packages = []
    for difference in upgrade.packages():
        for package in difference.packages:
            packages.append({"between": difference.title, "name": package.name, "old": package.old, "new": package.new})

    return {
        "answer": upgrade.answer,
        "summary": upgrade.summary(),
        "fails": upgrade.fails,
        "rows": [_row(upgrade, row) for row in upgrade.rows],
        "unpaired": [{"side": cell.side, "label": cell.label} for cell in upgrade.unpaired()],
        "packages": packages,
        "notes": upgrade.notes(),
        "known": [known_words.as_json(difference) for difference in upgrade.known()],
        "accept": upgrade.accept_entries(),
    }


def _row(upgrade: Upgrade, row: Change) -> dict[str, Any]:
    verdict = None
    measures = Measures()
    if row.comparison:
        verdict = row.comparison.verdict
        measures = row.comparison.measures

    return {
        "case": row.case,
        "mode": row.mode,
        "old": _cell(upgrade.changes.old, row.old.cell),
        "new": _cell(upgrade.changes.new, row.new.cell),
        "change": row.change,
        "detail": upgrade.detail(row),
        "fails": row.fails or upgrade.changes.is_too_costly(row),
        **costs.as_json(row.cost),
        "accepted": row.accepted,
        "verdict": verdict,
        **dataclasses.asdict(measures),
        **weak_rows.as_json(row.comparison),
        "known": known_words.names(row.comparison),
        "notes": row.notes,
    }


def _cell(side: Side, cell: CellRecord | None) -> dict[str, Any] | None:
    if cell is None:
        return None
    return cell_json(cell, side.label(cell))
