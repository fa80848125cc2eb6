"""The rows for a spreadsheet."""

import csv
import dataclasses
import io
import math

from tfmatrix.judge.measures import Measures
from tfmatrix.judge.rows import Row
from tfmatrix.report.as_json import cell_json
from tfmatrix.report.model import Report, printable

_AXES = ("tensorflow", "keras", "python", "packages", "host", "platform", "onednn", "determinism", "threads",
         "inter_threads", "isa", "env", "backend")  # fmt: skip
_MEASURES = [field.name for field in dataclasses.fields(Measures)]
_HEADS = ["case", "mode", "against", "verdict", "fails", "accepted", "cell", *_AXES, *_MEASURES, "detail", "notes"]


def _field(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value if value is not None and math.isfinite(value) else ""
    if isinstance(value, dict):
        value = [f"{name}={item}" for name, item in value.items()]
    text = " ".join(printable(" ".join(map(str, value)) if isinstance(value, list) else str(value)).split())
    # A spreadsheet would take these as the start of a formula, quoted or not.
    return f"'{text}" if text.startswith(tuple("=+-@＝＋－＠")) else text


def _values(report: Report, row: Row) -> list[object]:
    cell = cell_json(row.cell, report.label(row.cell))
    return [
        *(row.case, row.mode, row.against, row.verdict, row.fails, row.comparison.accepted, cell["label"]),
        *(cell[axis] for axis in _AXES),
        *dataclasses.astuple(row.comparison.measures),
        report.detail(row),
        "; ".join(report.notes_of(row)),
    ]


def render(report: Report) -> str:
    out = io.StringIO()
    # Text is always quoted, so that a spreadsheet that splits at semicolons starts no cell in the middle of it.
    csv.writer(out, lineterminator="\n").writerow(_HEADS)
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_field, _values(report, row)) for row in report.rows)
    return out.getvalue()
