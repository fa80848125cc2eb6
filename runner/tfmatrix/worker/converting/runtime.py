"""What every runtime does. Each is a module of this folder that has a `RUNTIME`, and is named like its mode."""

from __future__ import annotations

import abc
import importlib
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from ..shared.scheme import Array

_LONGEST_WORDS = 300


class Runtime(abc.ABC):
    """Making one converts a function with its variables as they are now, and loads the result.

    The function is a tf.function with an input signature, whose inputs are named by `input_name`. It returns a list.
    """

    title: ClassVar[str]
    how_to_reset: ClassVar[str] = ""  # what a user does between two calls, if the runtime keeps state

    @abc.abstractmethod
    def __init__(self, function: Any) -> None: ...

    @abc.abstractmethod
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the outputs in the function's order. They are fetched by their names."""

    @abc.abstractmethod
    def listed_order(self) -> list[int]:
        """Give the places of the function's outputs, in the order in which the runtime lists them."""


def input_name(place: int) -> str:
    return f"input_{place}"


def runtime_class(mode: str) -> type[Runtime]:
    return importlib.import_module(f".{mode}", __package__).RUNTIME


def ops_named_in(error: Exception, patterns: Sequence[str]) -> str:
    """Find the ops that a message names. Each pattern has one group."""
    found: list[str] = []
    for pattern in patterns:
        found += re.findall(pattern, str(error))
    return ", ".join(dict.fromkeys(found))


def telling_line(error: Exception) -> str:
    """Pick the line of a long message that says what is wrong, without the locations that a compiler puts before it."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    line = next((line for line in lines if "error: " in line), lines[0])
    return line.rpartition("error: ")[2].strip()[:_LONGEST_WORDS]
