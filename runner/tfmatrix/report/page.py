"""The results as one HTML file that needs no network."""

import base64
import collections
import hashlib
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import MEANINGS
from tfmatrix.report import cost_plot, costs, page_data, row_words
from tfmatrix.report.escaping import printable
from tfmatrix.report.model import Report
from tfmatrix.report.overview import places
from tfmatrix.report.overview.compatibility import badness
from tfmatrix.report.overview.model import Overview
from tfmatrix.store.documents import CellRecord

# Each verdict has a symbol and its word, so that no meaning rests on colour.
SYMBOLS = {
    "ran": "○",
    "identical": "=",
    "round-off": "≈",
    "amplified": "~",
    "diverges": "✕",
    "unstable": "↕",
    "error": "!",
    "crash": "‼",
    "incomparable": "≠",
    "not-run": "?",
    "unsupported": "–",
}

_TEMPLATES = Path(__file__).parent / "templates"
# The groups of columns, in their order, each with the end of its heading.
_AGAINST = {
    "mode": "the first mode",
    "baseline": "the baseline",
    "reference": "the reference",
    "same": "its SAME pairs",
}

# The number of a cell's row in each column. A column is known by its group and its mode.
Columns = dict[tuple[str, str], int]


@dataclass(frozen=True)
class Line:
    """A cell of one case."""

    cell: CellRecord
    columns: Columns
    worst: int  # the number of its worst row


@dataclass(frozen=True)
class Grid:
    case: str
    groups: dict[str, list[str]]  # the modes in each group of columns
    lines: list[Line]
    fails: bool


def render(report: Report) -> str:
    script = _read("plots.js") + _read("page.js")
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()

    overview = Overview(report)
    numbers = {id(row): number for number, row in enumerate(report.rows)}
    page = _template().render(
        report=report,
        manifest=report.results.manifest,
        grids=_grids(report),
        examples=_legend_examples(report),
        data=page_data.of(report, SYMBOLS),
        symbols=SYMBOLS,
        meanings=MEANINGS,
        against=_AGAINST,
        overview=overview,
        glance=overview.table.for_a_page(),
        number_of=lambda row: numbers[id(row)],
        cost_sentences=costs.sentences(overview.costs()),
        cost_plot=cost_plot.of(overview.costs()),
        place_heads=places.HEADS,
        style=_read("page.css"),
        script=script,
        script_digest=script_digest,
    )
    # The script and the data are ASCII, so the page is right whatever the encoding of stdout.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _read(name: str) -> str:
    return (_TEMPLATES / name).read_text("utf-8")


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates.get_template("page.html")


def _shown(value: object) -> object:
    """Makes each value that the template inserts printable, unless it is HTML already."""
    if hasattr(value, "__html__"):
        return value
    return printable(str(value))


def _grids(report: Report) -> list[Grid]:
    """Makes a grid for each case, with those that fail first."""
    cases: dict[str, dict[str, Columns]] = collections.defaultdict(dict)
    for number, row in enumerate(report.rows):
        columns = cases[row.case].setdefault(row.cell.id, {})
        columns[row_words.shown_against(row), row.mode] = number

    grids = [_grid(report, case, cells) for case, cells in cases.items()]
    return sorted(grids, key=lambda grid: not grid.fails)


def _grid(report: Report, case: str, cells: dict[str, Columns]) -> Grid:
    lines = []
    used_columns: set[tuple[str, str]] = set()
    for cell_id, columns in cells.items():
        worst = max(columns.values(), key=lambda number: badness(report.rows[number]))
        lines.append(Line(cell=report.results.cells[cell_id], columns=columns, worst=worst))
        used_columns.update(columns)

    groups = {}
    for against in _AGAINST:
        modes = [mode for mode in report.modes if (against, mode) in used_columns]
        if modes:
            groups[against] = modes

    fails = any(row.fails for row in report.by_case[case])
    return Grid(case=case, groups=groups, lines=lines, fails=fails)


def _legend_examples(report: Report) -> list[Row]:
    """Picks one row for each kind of mark that the page shows."""
    examples = {}
    for row in sorted(report.rows, key=badness):
        examples[row.verdict, row.comparison.accepted] = row
    return list(examples.values())
