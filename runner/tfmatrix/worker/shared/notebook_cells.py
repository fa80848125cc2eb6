"""A notebook reaches a worker as one script. A comment above each cell lets a line be traced back to that cell."""

from __future__ import annotations

import re
from collections.abc import Sequence

SUFFIX = ".ipynb"

_HEADING = re.compile(r"# Code cell (\d+) of the notebook")


def heading(number: int) -> str:
    return f"# Code cell {number} of the notebook"


def place_words(lines: Sequence[str], line: int) -> str:
    """Say where a line of the script is in its notebook. It is empty for the lines that come before any cell."""
    for above in range(min(line - 1, len(lines)), 0, -1):
        found = _HEADING.fullmatch(lines[above - 1].rstrip("\n"))
        if found:
            return f"code cell {found[1]}, line {line - above}"
    return ""
