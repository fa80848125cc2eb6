"""The step that is one call of a script's own tf.function."""

from __future__ import annotations

import inspect
from typing import Any

import tensorflow as tf

from . import data
from .inlining import Inliner
from .openings import Opening
from .step import Step


def _argument_names(function: Any, count: int) -> list[str]:
    """Name the first arguments by their parameters, as far as those have names."""
    names = []
    for parameter in inspect.signature(function.python_function).parameters.values():
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if is_positional and parameter.name != "self":
            names.append(parameter.name)
    names += [f"argument_{number}" for number in range(len(names), count)]
    return names[:count]


def take(opening: Opening) -> Step:
    function = opening.function
    names = _argument_names(function, len(opening.args))
    given = {**dict(zip(names, opening.args)), **opening.kwargs}

    is_traced = not tf.config.functions_run_eagerly()
    if is_traced:
        given = {name: data.with_tensors(value) for name, value in given.items()}

    def run(frozen: dict[str, Any], inliner: Inliner) -> Any:
        args = [frozen.pop(name) for name in names]
        return {"returned": data.outputs_in(inliner.call(function, *args, **frozen))}

    return Step(given, run, code=function, is_traced=is_traced, is_compiled=is_traced and bool(function._jit_compile))
