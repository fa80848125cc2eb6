"""Run a script's own tf.functions as plain parts of the step, so that the arm's mode applies to all of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api

from ...server.job import Job
from ...tf import guards
from .. import hooks
from . import data
from .openings import Function

_KEEPS_XLA = "the script asks for XLA, so its graph modes are compiled too"


def as_function_takes_them(function: Any, args: tuple[Any, ...]) -> list[Any]:
    """A tf.function makes tensors of numpy arrays, and of all that its signature lists."""
    converted = list(args)
    for place, spec in enumerate((function.input_signature or ())[: len(args)]):
        if isinstance(spec, tf.TensorSpec):
            converted[place] = tf.convert_to_tensor(args[place], spec.dtype)
    return [data.with_tensors(value) for value in converted]


class Inliner:
    def __init__(self, job: Job) -> None:
        self.has_inlined = False
        self._job = job
        self._is_on = False
        hooks.replace(Function, "__call__", self._call_function)

    @contextlib.contextmanager
    def inlining(self) -> Iterator[None]:
        """Within a trace, this also tells Keras 2 to convert its layers, as a tf.function of its own would."""
        status = ag_ctx.Status.UNSPECIFIED if tf.executing_eagerly() else ag_ctx.Status.ENABLED
        self._is_on = True
        try:
            with ag_ctx.ControlStatusCtx(status):
                yield
        finally:
            self._is_on = False

    def _call_function(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_on and guards.is_own_function(function.python_function):
            return self.call(function, *args, **kwargs)
        return original(function, *args, **kwargs)

    def converted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Apply AutoGraph as a tf.function does."""
        return api.convert(recursive=True, user_requested=True)(function)

    def compiled(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a function that the script has XLA compile. Only the eager mode runs it op by op."""
        if tf.executing_eagerly():
            return function(*args, **kwargs)
        self._job.note(_KEEPS_XLA)

        def body() -> Any:
            with ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED):
                return function(*args, **kwargs)

        # It is made anew each time, since an earlier trace may have had other layers switched on.
        return tf.function(body, jit_compile=True, autograph=False)()

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Do what a tf.function does, without a graph of its own."""
        self.has_inlined = True
        body = function.python_function
        if function._autograph and not tf.executing_eagerly():
            body = self.converted(body)

        positional = as_function_takes_them(function, args)
        named = {name: data.with_tensors(value) for name, value in kwargs.items()}
        if function._jit_compile:
            return self.compiled(body, *positional, **named)
        return data.with_tensors(body(*positional, **named))
