"""What is taken out of a script, whichever way it trains."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from .inlining import Inliner


@dataclass(frozen=True)
class Step:
    given: dict[str, Any]  # its batch and other arguments, by name
    run: Callable[[dict[str, Any], Inliner], Any]  # takes the like of `given`, and returns outputs by name
    code: Any  # the function or the model from which all of its code can be reached
    is_traced: bool  # whether the script runs it as a graph
    is_compiled: bool = False  # whether the script asks for XLA
    model: Any = None  # the model, if it is Keras that trains it
