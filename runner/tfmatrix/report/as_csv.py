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


def render(report: Report) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerow(_heads())

    # Text is always quoted, so that a spreadsheet that splits at semicolons starts no cell in the middle of it.
    writer = csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    partial = summary.what_is_missing(report.results)
    for row in report.rows:
        writer.writerow(map(_field, _values(report, row, partial)))
    return out.getvalue()


def _heads() -> list[str]:
    heads = ["case", "mode", "against", "verdict", "fails", "accepted"]
    heads += ["cell", *axes.AXES, "backend"]
    heads += [field.name for field in dataclasses.fields(Measures)]
    heads += ["detail", "notes"]
    return heads


def _values(report: Report, row: Row, partial: str) -> list[object]:
    """Lists a row's values in the order of the heads."""
    cell = axes.with_defaults(cell_json(row.cell, report.label(row.cell)))
    axis_values = [cell[name] for name in axes.AXES]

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
