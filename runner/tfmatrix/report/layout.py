"""Lays out text for a terminal, for the tables of `report` and `compare`."""

import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from tfmatrix.plan import modes
from tfmatrix.report.escaping import printable
from tfmatrix.report.paragraph import Paragraph

INDENT = "  "
COLUMN_GAP = 2  # the spaces that tabulate puts between two columns


class Colours:
    """Marks text for a terminal, or leaves it plain."""

    def __init__(self, are_on: bool) -> None:
        self._are_on = are_on

    def _marked(self, code: str, text: str) -> str:
        if not self._are_on or not text:
            return text
        return f"\x1b[{code}m{text}\x1b[0m"

    def bold(self, text: str) -> str:
        return self._marked("1", text)

    def red(self, text: str) -> str:
        return self._marked("1;31", text)

    def yellow(self, text: str) -> str:
        return self._marked("33", text)


def wrapped(text: str, width: int, first: str = "", rest: str = "") -> str:
    """Fills the width with text. `first` goes before its first line, and `rest` before each of the others."""
    return textwrap.fill(printable(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def paragraph(found: Paragraph, width: int) -> str:
    heading = wrapped(found.heading, width, rest=2 * INDENT)
    text = wrapped(found.text, width, first=INDENT, rest=INDENT)
    return f"{heading}\n{text}"


def entries(texts: Sequence[str], width: int) -> str:
    """Starts each text on a line of its own, and indents what does not fit on that line."""
    return "\n".join(wrapped(text, width, rest=INDENT) for text in texts)


def legend(meanings: Sequence[tuple[str, str]], width: int, indent: int) -> str:
    """Lists words with their meanings, which all start `indent` characters in."""
    lines = []
    for word, meaning in meanings:
        lines.append(wrapped(meaning, width, first=word.ljust(indent), rest=" " * indent))
    return "\n".join(lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Gives the lines of a table that has no borders."""
    text = tabulate(rows, tablefmt="plain", disable_numparse=True, preserve_whitespace=True)
    return text.split("\n")


def rule_for(lines: Sequence[str]) -> str:
    """Draws a line that is as long as the longest of these."""
    return "-" * max(map(len, lines))


def short_mode(mode: str) -> str:
    """Shortens a name such as graph-no-grappler to no-grappler, for a narrow column."""
    return printable(mode).replace(f"{modes.GRAPH.name}-no-", "no-")


def side_by_side(all_modes: Sequence[str], room: int, mode_width: int) -> list[Sequence[str]]:
    """Splits the modes into groups that fit beside each other. Each group gets a grid of its own."""
    size = max(1, room // mode_width)
    return [all_modes[start : start + size] for start in range(0, len(all_modes), size)]


def document(blocks: Sequence[str]) -> str:
    """Sets the blocks apart with blank lines, and leaves out the empty ones."""
    return "\n\n".join(filter(None, blocks)) + "\n"
