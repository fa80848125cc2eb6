"""A comparison for a terminal."""

from collections.abc import Sequence

from tfmatrix.report import layout
from tfmatrix.report.formats import DEFAULT_WIDTH
from tfmatrix.report.layout import COLUMN_GAP, INDENT, Colours, wrapped
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.upgrade import row_words
from tfmatrix.report.upgrade.grid import Line
from tfmatrix.report.upgrade.model import Upgrade
from tfmatrix.report.upgrade.packages import Difference, Package

_LONGEST_WORD = len("(changed)")
_MODE_WIDTH = _LONGEST_WORD + COLUMN_GAP
_ROOM_BEFORE_MODES = 24
# A package with a longer name does not push the versions of the others to the right.
_LONGEST_ALIGNED_NAME = 30


def render(upgrade: Upgrade, width: int = DEFAULT_WIDTH, colour: bool = False, verbose: bool = False) -> str:
    colours = Colours(colour)
    blocks = [colours.bold(wrapped(upgrade.summary(), width))]
    if verbose:
        blocks += _sections(upgrade.sections(), width) + _grids(upgrade, width, colours)
    else:
        blocks += _grids(upgrade, width, colours) + _sections(upgrade.problems(), width)

    if upgrade.costs():
        lines = [wrapped(text, width, first="- ", rest=INDENT) for text in upgrade.costs()]
        blocks.append("\n".join(["Time and memory:", *lines]))

    for difference in upgrade.packages():
        blocks.append(_packages(difference, width))

    notes = [f"Note: {note}" for note in upgrade.notes()]
    blocks.append(layout.entries(notes, width))
    blocks.append(wrapped(upgrade.tally(), width))
    return layout.document(blocks)


def _sections(sections: dict[str, list[Paragraph]], width: int) -> list[str]:
    blocks = []
    for title, paragraphs in sections.items():
        body = "\n\n".join(layout.paragraph(paragraph, width) for paragraph in paragraphs)
        blocks.append("\n".join([title, layout.rule_for([title]), body]))
    return blocks


def _grids(upgrade: Upgrade, width: int, colours: Colours) -> list[str]:
    blocks = []
    for modes in layout.side_by_side(upgrade.modes, room=width - _ROOM_BEFORE_MODES, mode_width=_MODE_WIDTH):
        grid = _grid(upgrade, modes, width)
        for word in {row_words.word(row) for row in upgrade.rows if row.fails}:
            grid = grid.replace(f"  {word}", f"  {colours.red(word)}")
        blocks.append(grid)
    return [*blocks, layout.legend(upgrade.legend(), width, indent=_MODE_WIDTH)]


def _grid(upgrade: Upgrade, modes: Sequence[str], width: int) -> str:
    heads = [layout.short_mode(mode) for mode in modes]
    label_width = width - len(INDENT)
    for head in heads:
        label_width -= max(len(head), _LONGEST_WORD) + COLUMN_GAP

    lines = [line for line in upgrade.lines() if line.rows.keys() & modes]
    if len(upgrade.changes.pairs) == 1:
        rows = [["case", *heads]]
        for line in lines:
            rows.append([wrapped(line.case, label_width), *_words(line, modes)])
    else:
        rows = [["case and cells", *heads]]
        rows += _rows_under_cases(lines, modes, label_width)

    aligned = layout.aligned(rows)
    top, *body = aligned
    return "\n".join([top, layout.rule_for(aligned), *body])


def _rows_under_cases(lines: list[Line], modes: Sequence[str], label_width: int) -> list[list[str]]:
    """Gives each case a row of its own, and indents its pairs of cells below it."""
    rows = []
    last_case = None
    for line in lines:
        if line.case != last_case:
            rows.append([wrapped(line.case, label_width)])
            last_case = line.case
        label = wrapped(line.cells, label_width, first=INDENT, rest=2 * INDENT)
        rows.append([label, *_words(line, modes)])
    return rows


def _words(line: Line, modes: Sequence[str]) -> list[str]:
    words = []
    for mode in modes:
        if mode in line.rows:
            words.append(row_words.word(line.rows[mode]))
        else:
            words.append("")
    return words


def _packages(difference: Difference, width: int) -> str:
    longest_name = max(len(package.name) for package in difference.packages)
    name_width = min(longest_name, _LONGEST_ALIGNED_NAME)

    lines = [wrapped(f"Packages that differ, {difference.title}", width)]
    for package in difference.packages:
        text = f"{package.name.ljust(name_width)}  {_versions(package)}"
        lines.append(wrapped(text, width, first=INDENT, rest=2 * INDENT))
    return "\n".join(lines)


def _versions(package: Package) -> str:
    if package.old and package.new:
        return f"{package.old} to {package.new}"
    if package.new:
        return f"{package.new} is new"
    return f"{package.old} is gone"
