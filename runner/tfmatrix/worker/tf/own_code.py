"""Tell the case's own code from that of the libraries."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

# The case and its `files` all lie in the job's `work` folder.
_WORK_FOLDER = re.compile(rf"{os.sep}job-\d+{os.sep}work{os.sep}")


def is_own_file(path: str | None) -> bool:
    """Say whether a file is the case or one of its `files`."""
    if not path:
        return False
    return _WORK_FOLDER.search(path) is not None


def place_of(own_file: str) -> str:
    """Give an own file's path as the user knows it."""
    return _WORK_FOLDER.split(own_file)[-1]


def has_own_class(value: Any) -> bool:
    """Say whether the case's own code defines the class of a value."""
    module = sys.modules.get(type(value).__module__)
    return is_own_file(getattr(module, "__file__", None))
