"""The formats of `report`. Each is a module with `render(report) -> str`."""

import importlib
import os
import shutil
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfmatrix.report.model import Report

FORMATS = {
    "table": "table",
    "markdown": "markdown",
    "json": "as_json",
    "csv": "as_csv",
    "junit": "junit",
    "html": "page",
}


def terminal() -> tuple[int, bool]:
    """The width to fill, and whether colour is welcome."""
    if not sys.stdout.isatty():
        return 80, False
    return min(max(shutil.get_terminal_size().columns, 50), 120), not os.environ.get("NO_COLOR")


def render(report: "Report", name: str) -> str:
    module = importlib.import_module(f"tfmatrix.report.{FORMATS[name]}")
    return module.render(report, *terminal()) if name == "table" else module.render(report)
