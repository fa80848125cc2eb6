"""What every runtime does. Each is a module of this folder that has a `RUNTIME`, and is named like its mode."""

from __future__ import annotations

import abc
import importlib
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from ..server.failure import NotShippable
from ..shared.messages import Cause
from ..shared.scheme import Array

_LONGEST_WORDS = 300


class Runtime(abc.ABC):
    """Making one converts a function with its variables as they are now, and loads the result.

    The function is a tf.function with an input signature, whose inputs are named by `input_name`. It returns a list.
    """

    title: ClassVar[str]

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


def refusal(cause: Cause, opening: str, error: Exception, op_patterns: Sequence[str]) -> NotShippable:
    """Word an error. Each of the patterns matches from the start of a sentence about an op, and its group is the op.

    Converters put long locations before such a sentence, and whole graphs after it.
    """
    message = str(error).strip() or type(error).__name__
    matches = [match for pattern in op_patterns for match in re.finditer(pattern, message)]
    start = matches[0].start() if matches else 0
    reason = message[start:].splitlines()[0][:_LONGEST_WORDS]

    ops = ", ".join(dict.fromkeys(match[1] for match in matches))
    return NotShippable(cause, f"{opening}: {reason}", ops)
