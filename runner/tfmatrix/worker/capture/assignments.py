"""Hear of each write to a variable, and tell those that the script spells out from those that a library makes."""

from __future__ import annotations

import functools
import linecache
import re
from typing import Any, Callable

from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable, ResourceVariable

from . import hooks

METHODS = ("assign", "assign_add", "scatter_add", "scatter_update", "assign_sub", "scatter_sub")

_WRITES_WEIGHTS = re.compile(r"\.(assign|scatter_|set_weights)")


def intercept(hook: Callable[..., Any]) -> None:
    """Have each write go to `hook(method's name, original, variable, *args, **kwargs)`, for the rest of the process."""
    for variable_class in (BaseResourceVariable, ResourceVariable):  # from 2.14, the second has copies of some
        for name in vars(variable_class).keys() & METHODS:
            hooks.replace(variable_class, name, functools.partial(hook, name))


def is_spelt_out(source: str) -> bool:
    return _WRITES_WEIGHTS.search(source) is not None


def is_by_script(variable: Any) -> bool:
    """Say whether the line of the script that is running writes to a weight itself, as to clip or to average it."""
    frames = hooks.own_frames()
    if not frames or not variable.dtype.is_floating:
        return False
    return is_spelt_out(linecache.getline(frames[-1].f_code.co_filename, frames[-1].f_lineno))
