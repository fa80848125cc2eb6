"""The results as one HTML file that needs no network."""

import base64
import collections
import hashlib
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import MEANINGS, ORDER
from tfmatrix.report import page_data
from tfmatrix.report.model import Report, printable
from tfmatrix.store.documents import CellRecord

_TEMPLATES = Path(__file__).parent / "templates"
# Each verdict has a symbol and its word, so that no meaning rests on colour.
SYMBOLS = dict(zip(ORDER, "=≈~✕↕!‼≠?–", strict=True))
_AGAINST = {
    "mode": "the first mode",
    "baseline": "the baseline",
    "reference": "the reference",
    "same": "its SAME pairs",
}


@dataclass(frozen=True)
class Line:
    """A cell of one case: the number of its row in each column, and that of its worst row."""

    cell: CellRecord
    columns: dict[tuple[str, str], int]
    worst: int


@dataclass(frozen=True)
class Grid:
    case: str
    groups: dict[str, list[str]]  # the modes under each kind of `against`
    lines: list[Line]


def _badness(row: Row) -> tuple[bool, bool, int]:
    return row.fails, row.verdict != "unsupported", ORDER.index(row.verdict)


def _grids(report: Report) -> list[Grid]:
    places: dict[str, dict[str, dict[tuple[str, str], int]]] = collections.defaultdict(dict)
    for number, row in enumerate(report.rows):
        against = "mode" if row.against == "repeat" else row.against
        places[row.case].setdefault(row.cell.id, {})[against, row.mode] = number
    grids = []
    for case, cells in places.items():
        used = {column for columns in cells.values() for column in columns}
        groups = {against: [mode for mode in report.modes if (against, mode) in used] for against in _AGAINST}
        lines = [
            Line(report.results.cells[cell], columns, max(columns.values(), key=lambda n: _badness(report.rows[n])))
            for cell, columns in cells.items()
        ]
        grids.append(Grid(case, {against: modes for against, modes in groups.items() if modes}, lines))
    return sorted(grids, key=lambda grid: not any(report.rows[line.worst].fails for line in grid.lines))


def _shown(value: object) -> object:
    return value if hasattr(value, "__html__") else printable(str(value))


def render(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("plots.js", "page.js"))
    examples = {(row.verdict, row.comparison.accepted): row for row in sorted(report.rows, key=_badness)}
    page = templates.get_template("page.html").render(
        report=report,
        manifest=report.results.manifest,
        grids=_grids(report),
        examples=examples.values(),
        data=page_data.of(report, SYMBOLS),
        symbols=SYMBOLS,
        meanings=MEANINGS,
        against=_AGAINST,
        style=(_TEMPLATES / "page.css").read_text("utf-8"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # The script and the data are ASCII, so the page is right whatever the encoding of stdout.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"
