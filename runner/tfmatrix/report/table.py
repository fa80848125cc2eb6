"""Every comparison of a run, for a terminal. `--verbose` prints it."""

import itertools
import textwrap
from collections.abc import Sequence

from tfmatrix.report import grid, layout, row_words
from tfmatrix.report.escaping import printable
from tfmatrix.report.formats import DEFAULT_WIDTH
from tfmatrix.report.grid import Line
from tfmatrix.report.layout import COLUMN_GAP, INDENT, Colours, wrapped
from tfmatrix.report.model import Report

# These decide how many modes go beside each other.
_ROOM_BEFORE_MODES = 25
_MODE_WIDTH = 13

_NARROWEST_LABEL = 12


def render(report: Report, width: int = DEFAULT_WIDTH, colour: bool = False) -> str:
    blocks = _grids(report, width)
    if colour:
        blocks = [_coloured(block, report) for block in blocks]

    blocks.append(_legend(report, width))
    blocks.append(wrapped(grid.HOW_TO_READ, width))
    for finding in report.findings():
        blocks.append(layout.paragraph(finding, width))

    notes = [f"Note, {note.heading}: {note.text}" for note in report.notes()]
    blocks.append(layout.entries(notes, width))
    machines = [f"Ran on {machine}." for machine in report.machines()]
    blocks.append(layout.entries(machines, width))

    blocks.append(Colours(colour).bold(wrapped(report.summary(), width)))
    return layout.document(blocks)


def _grids(report: Report, width: int) -> list[str]:
    lines = report.lines()
    grids = []
    for modes in layout.side_by_side(report.modes, room=width - _ROOM_BEFORE_MODES, mode_width=_MODE_WIDTH):
        shown = [line for line in lines if line.rows.keys() & modes]
        grids.append(_grid(shown, modes, width))
    return grids


def _grid(lines: list[Line], modes: Sequence[str], width: int) -> str:
    head = _head(modes)
    label_width = _label_width(head, lines, modes, width)

    body: list[list[str]] = []
    case_starting_at: dict[int, str] = {}
    for case, lines_of_case in itertools.groupby(lines, key=lambda line: line.case):
        case_starting_at[len(body)] = case
        for label, lines_of_cell in itertools.groupby(lines_of_case, key=lambda line: line.cell):
            body += _cell_rows(_folded(label, label_width), list(lines_of_cell), modes)

    # The names of the cases go in after the columns are aligned, so that a long name widens no column.
    aligned = [INDENT + text for text in layout.aligned(head + body)]
    printed = aligned[: len(head)]
    printed.append(layout.rule_for(aligned))
    for index, text in enumerate(aligned[len(head) :]):
        if index in case_starting_at:
            printed.append(wrapped(case_starting_at[index], width))
        printed.append(text)
    return "\n".join(printed)


def _head(modes: Sequence[str]) -> list[list[str]]:
    """Gives the rows of the heading. A name such as graph-no-grappler goes on into a second row."""
    upper = ["cell", "against"]
    lower = ["", ""]
    for mode in modes:
        start, _, end = printable(mode).replace("-no-", "-no-\n").partition("\n")
        upper.append(start)
        lower.append(end)

    if any(lower):
        return [upper, lower]
    return [upper]


def _label_width(head: list[list[str]], lines: list[Line], modes: Sequence[str], width: int) -> int:
    """Finds the room that the other columns leave for the labels of the cells."""
    rows = [row[1:] for row in head]
    for line in lines:
        rows.append(_words(line, modes))

    room = width - len(INDENT)
    for column in zip(*rows, strict=True):
        parts = "\n".join(column).split("\n")
        room -= COLUMN_GAP + max(map(len, parts))
    return max(room, _NARROWEST_LABEL)


def _cell_rows(label: list[str], lines: list[Line], modes: Sequence[str]) -> list[list[str]]:
    """Sets the lines of a cell's label beside its lines of verdicts. Either may be the longer."""
    rows = []
    for index in range(max(len(label), len(lines))):
        row = [""]
        if index < len(label):
            row = [label[index]]
        if index < len(lines):
            row += _words(lines[index], modes)
        rows.append(row)
    return rows


def _words(line: Line, modes: Sequence[str]) -> list[str]:
    """Gives what a line has after its label: what it is compared with, and a verdict for each mode."""
    words = [layout.short_mode(line.against)]
    for mode in modes:
        if mode in line.rows:
            words.append(row_words.word(line.rows[mode]))
        else:
            words.append("")
    return words


def _folded(label: str, width: int) -> list[str]:
    """Breaks a cell's label into lines, at its commas where possible."""
    lines: list[str] = []
    for part in printable(label).replace(", ", ",\n").split("\n"):
        if lines and len(f"{lines[-1]} {part}") <= width:
            lines[-1] += f" {part}"
        else:
            indent = INDENT if lines else ""
            lines += textwrap.wrap(part, width, initial_indent=indent, subsequent_indent=INDENT) or [""]
    return lines


def _coloured(text: str, report: Report) -> str:
    colours = Colours(are_on=True)
    marked = {report.word(row): colours.red(report.word(row)) for row in report.rows if row.fails}
    marked["amplified"] = colours.yellow("amplified")
    for word, in_colour in marked.items():
        text = text.replace(f" {word}", f" {in_colour}")
    return text


def _legend(report: Report, width: int) -> str:
    meanings = report.legend()
    longest = max((len(word) for word, _meaning in meanings), default=0)
    return layout.legend(meanings, width, indent=longest + COLUMN_GAP)
