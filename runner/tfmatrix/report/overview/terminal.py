"""The overview for a terminal."""

import itertools
import textwrap
from collections.abc import Sequence

from tfmatrix.report import costs, layout
from tfmatrix.report.escaping import one_line, printable
from tfmatrix.report.formats import DEFAULT_WIDTH
from tfmatrix.report.layout import COLUMN_GAP, INDENT, Colours, wrapped
from tfmatrix.report.model import Report
from tfmatrix.report.overview.compatibility import Entry, Line, Table
from tfmatrix.report.overview.model import Overview
from tfmatrix.report.overview.problem_words import Told

_NARROWEST_COLUMN = 11
_WIDEST_NAME = 34
_MOST_PROBLEMS = 12
_MOST_NOTES = 10
_FOR_MORE = "`tfmatrix report --verbose` has every comparison and its figures."


def render(report: Report, width: int = DEFAULT_WIDTH, colour: bool = False) -> str:
    overview = Overview(report)
    colours = Colours(colour)

    blocks = [colours.bold(wrapped(overview.answer(), width))]
    blocks += _tables(overview.table, width, colours)
    for number, told in enumerate(overview.problems[:_MOST_PROBLEMS], start=1):
        blocks.append(_problem(f"{number}. ", told, width, colours))
    if len(overview.problems) > _MOST_PROBLEMS:
        blocks.append(f"{len(overview.problems) - _MOST_PROBLEMS} more problems are in table.md.")
    for told in overview.accepted[:_MOST_PROBLEMS]:
        blocks.append(_problem("Accepted: ", told, width, Colours(False)))

    blocks.append(_section("Time and memory", costs.sentences(overview.costs()), width))
    blocks.append(_section("Not checked, and notes", overview.not_checked(), width))
    machines = [f"Ran on {machine}." for machine in report.machines()]
    blocks.append(layout.entries([*machines, _FOR_MORE], width))
    return layout.document(blocks)


def _problem(opening: str, told: Told, width: int, colours: Colours) -> str:
    indent = " " * len("1. ")
    lines = [colours.red(wrapped(f"{told.heading}.", width, first=opening, rest=indent))]
    lines.append(wrapped(told.text, width, first=indent, rest=indent))
    if told.command:
        lines.append(_command(f"{indent}Next: ", told.command, width))
    return "\n".join(lines)


def _command(opening: str, command: str, width: int) -> str:
    """A command is broken only before a flag, and so that a shell still reads it as one."""
    first, *flags = one_line(printable(command)).split(" --")
    if "'" in command:  # the break might fall inside a quoted word
        return opening + " --".join([first, *flags])

    lines = [opening + first]
    for flag in flags:
        if len(f"{lines[-1]} --{flag} \\") > width:
            lines[-1] += " \\"
            lines.append(" " * (len(opening) + 1))
        lines[-1] += f" --{flag}"
    return "\n".join(lines)


def _section(title: str, texts: Sequence[str], width: int) -> str:
    if not texts:
        return ""
    shown = list(texts[:_MOST_NOTES])
    if len(texts) > _MOST_NOTES:
        shown.append(f"{len(texts) - _MOST_NOTES} more are in table.md.")
    return "\n".join([f"{title}:", *(wrapped(text, width, first="- ", rest=INDENT) for text in shown)])


# ---- The table


def _name_width(table: Table) -> int:
    return min(max(len(printable(line.name)) for line in table.lines), _WIDEST_NAME)


def _columns_that_fit(table: Table, width: int) -> int:
    return max(1, (width - _name_width(table)) // (_NARROWEST_COLUMN + COLUMN_GAP))


def _tables(by_case: Table, width: int, colours: Colours) -> list[str]:
    """Lays the table out whichever way takes fewer parts, and splits it if it is too wide even so."""

    def parts_of(table: Table) -> list[range]:
        size = _columns_that_fit(table, width)
        return [range(len(table.heads))[start : start + size] for start in range(0, len(table.heads), size)]

    table = min([by_case.folded(), by_case.turned("configuration").folded()], key=lambda each: len(parts_of(each)))
    return [_table(table, columns, width, colours) for columns in parts_of(table)]


def _table(table: Table, columns: range, width: int, colours: Colours) -> str:
    heading = Line("", tuple(Entry(head) for head in table.heads))
    lines = [heading, *table.lines]

    name_width = _name_width(table)
    wanted = [max(len(printable(line.entries[column].words)) for line in lines) for column in columns]
    widths = _shared_out(width - name_width - COLUMN_GAP * len(columns), wanted)

    printed = []
    for line in lines:
        entries = [Entry(line.name), *(line.entries[column] for column in columns)]
        printed += _line(entries, [name_width, *widths], colours)
        if line is heading:
            printed.append("-" * (name_width + sum(widths) + COLUMN_GAP * len(columns)))
    return "\n".join(printed)


def _shared_out(room: int, wanted: list[int]) -> list[int]:
    """Narrows the widest columns until all fit."""
    widths = list(wanted)
    while sum(widths) > room and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _line(entries: Sequence[Entry], widths: Sequence[int], colours: Colours) -> list[str]:
    """An entry that is too long for its column goes on below."""
    columns = []
    for entry, width in zip(entries, widths, strict=True):
        columns.append(textwrap.wrap(printable(entry.words), max(width, 1), break_on_hyphens=False))

    printed = []
    for pieces in itertools.zip_longest(*columns, fillvalue=""):
        cells = []
        for piece, entry, width in zip(pieces, entries, widths, strict=True):
            cells.append((colours.red(piece) if entry.fails else piece) + " " * (width - len(piece)))
        printed.append((" " * COLUMN_GAP).join(cells).rstrip())
    return printed
