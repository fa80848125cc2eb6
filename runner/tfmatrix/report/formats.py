"""The formats of `report`. Each is a module with `render(report) -> str`, which is imported only when it is used."""

import importlib
import os
import shutil
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tfmatrix.report.model import Report

# The module of each format.
FORMATS = {
    "table": "table",
    "markdown": "markdown",
    "json": "as_json",
    "csv": "as_csv",
    "junit": "junit",
    "html": "page",
}
# The modules that take the place of those, unless every comparison is asked for.
_OVERVIEWS = {"table": "overview.terminal", "markdown": "overview.as_markdown"}

DEFAULT_WIDTH = 80
_NARROWEST = 50
_WIDEST = 120


class Terminal(NamedTuple):
    width: int
    colour: bool


def terminal() -> Terminal:
    """Finds the width to fill, and whether colour is welcome."""
    if not sys.stdout.isatty():
        return Terminal(width=DEFAULT_WIDTH, colour=False)

    columns = shutil.get_terminal_size().columns
    width = min(max(columns, _NARROWEST), _WIDEST)
    return Terminal(width=width, colour=not os.environ.get("NO_COLOR"))


def render(report: "Report", name: str, verbose: bool = False) -> str:
    modules = FORMATS if verbose else FORMATS | _OVERVIEWS
    module = importlib.import_module(f"tfmatrix.report.{modules[name]}")
    if name == "table":
        width, colour = terminal()
        return module.render(report, width, colour)
    return module.render(report)
