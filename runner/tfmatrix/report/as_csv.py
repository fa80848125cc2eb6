"""The rows for a spreadsheet."""

import csv
import dataclasses
import io
import math

from tfmatrix.judge.measures import Measures
from tfmatrix.judge.rows import Row
from tfmatrix.plan import axes
from tfmatrix.report import summary
from tfmatrix.report.as_json import cell_json
from tfmatrix.report.escaping import one_line, printable
from tfmatrix.report.model import Report

# A spreadsheet would take these as the start of a formula, quoted or not.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_FIRST_AXES = [axis.name for axis in axes.AXES.values() if axis.in_every_id]


def render(report: Report) -> str:
    out = io.StringIO()
    later_axes = _later_axes(report)
    csv.writer(out, lineterminator="\n").writerow([*_heads(), *later_axes])

    # Text is always quoted, so that a spreadsheet that splits at semicolons starts no cell in the middle of it.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    partial = summary.what_is_missing(report.results)
    for row in report.rows:
        later_values = [axes.with_defaults(row.cell.axes)[name] for name in later_axes]
        writer.writerow(map(_field, [*_values(report, row, partial), *later_values]))
    return out.getvalue()


def _later_axes(report: Report) -> list[str]:
    """An axis that came after the first release gets a column only where it is used, and at the end."""
    used = {name for cell in report.cells for name in axes.identifying(_known_axes(cell.axes))}
    return [name for name in axes.AXES if name in used and name not in _FIRST_AXES]


def _known_axes(values: axes.AxisValues) -> axes.AxisValues:
    return {name: value for name, value in values.items() if name in axes.AXES}


def _heads() -> list[str]:
    heads = ["case", "mode", "against", "verdict", "fails", "accepted"]
    heads += ["cell", *_FIRST_AXES, "backend"]
    heads += [field.name for field in dataclasses.fields(Measures)]
    heads += ["detail", "notes"]
    return heads


def _values(report: Report, row: Row, partial: str) -> list[object]:
    """Lists a row's values in the order of the heads."""
    cell = axes.with_defaults(cell_json(row.cell, report.label(row.cell)))
    axis_values = [cell[name] for name in _FIRST_AXES]

    values: list[object] = [row.case, row.mode, row.against, row.verdict, row.fails, row.comparison.accepted]
    values += [cell["label"], *axis_values, cell["backend"]]
    values += dataclasses.astuple(row.comparison.measures)
    values += [report.detail(row), "; ".join(filter(None, [*report.notes_of(row), partial]))]
    return values


def _field(value: object) -> object:
    """Turns a value into a finite number, or into one line of text that is no formula."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return value if math.isfinite(value) else ""

    text = one_line(printable(_as_text(value)))
    if text.startswith(_FORMULA_STARTS):
        return f"'{text}"
    return text


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, list):
        return " ".join(map(str, value))
    return str(value)
