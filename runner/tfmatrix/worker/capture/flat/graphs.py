"""Apply the arm's mode to a whole script: to its own tf.functions, to Keras's graphs, or else to its eager ops."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Callable, NoReturn

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops

from ...server import failure
from ...server.job import Job
from ...tf import guards
from ...tf.wrappers import is_variable, unwrap
from .. import hooks, script
from ..training import data, inlining
from ..training.openings import Function
from . import replay

_LONGEST_MESSAGE = 200


def _as_function_returns_it(leaf: Any) -> Any:
    if is_variable(leaf) or isinstance(leaf, (int, float, complex, str, bytes, np.ndarray, np.generic)):
        return tf.convert_to_tensor(unwrap(leaf))
    return leaf


class Graphs:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._is_eager = True
        self._compiles = False
        self._replay: replay.Replay | None = None

        self._thread = threading.current_thread()
        self._depth = 0  # of the script's calls of layers and functions
        self._is_in_function = False
        self._refusal = ""
        self._own_calls = 0
        self._own_calls_as_graphs = 0
        self.must_start_again = False
        hooks.replace(Function, "__call__", self._call_any_function)

    def take_mode(self, traces: bool, compiles: bool) -> None:
        self._is_eager = not traces
        self._compiles = compiles
        if traces:
            self._replay = replay.Replay(compiles)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Stand around one run of the script. This raises Unsupported if the mode could not be applied."""
        self.must_start_again = False
        self._own_calls = self._own_calls_as_graphs = 0
        with contextlib.ExitStack() as stack:
            if self._replay:
                stack.enter_context(self._replay.recording())
            yield

        if self._refusal:
            raise failure.Unsupported(self._refusal)
        if not ops.executing_eagerly_outside_functions() and (self._is_eager or self._compiles):
            raise failure.Unsupported("the script turns eager execution off, so it runs only as its own graph")
        if self._own_calls and not self._own_calls_as_graphs and not self._is_eager:
            raise failure.Unsupported("the script runs all its functions eagerly, by run_functions_eagerly()")

    # ---- Where the script is

    @property
    def is_inside(self) -> bool:
        """Whether the code that is running may run another number of times in another mode or version."""
        return self.is_in_call_of_script or ops.inside_function() or threading.current_thread() is not self._thread

    @property
    def is_in_call_of_script(self) -> bool:
        return self._depth > 0

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _refuse(self, what: str, error: Exception) -> NoReturn:
        """Leave the script, whose own `except` must not take this error for one that it would have met."""
        way = "as a graph"
        if self._is_eager:
            way = "op by op"
        elif self._compiles:
            way = "with XLA"

        described = failure.describe(error, self._job.folders)
        words = f"{described.exception}: {described.message[:_LONGEST_MESSAGE].rstrip('. ')}"
        self._refusal = self._refusal or f"the script does not run {what} {way}, and that raises {words}"
        script.stop()

    # ---- Eager ops

    def in_this_mode(self, tensor: Any) -> Any:
        """Give an eager tensor as this mode computes it."""
        if self._replay is None or self._is_in_function:
            return tensor

        try:
            with self.inside(), self._in_function():
                value = self._replay.value_of(tensor)
        except Exception as error:
            self._refuse("its ops", error)
        if self._replay.is_exhausted:
            self._job.note(f"after {replay.MOST_GRAPHS} graphs, the script's further ops stayed eager in every mode")
        return value

    def treat_as_data(self, tensor: Any) -> None:
        if self._replay:
            self._replay.treat_as_data(tensor)

    # ---- The script's own functions

    def notice_own_graph(self) -> None:
        """Such a script has chosen what is a graph, and may compare that with its eager ops. So those stay eager."""
        if self._replay:
            self._replay = None
            self.must_start_again = True
            script.stop()

    def _call_any_function(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        is_called_at_once = tf.executing_eagerly() and threading.current_thread() is self._thread
        is_own = vars(function).get("_tfmatrix_own") or guards.is_own_function(function.python_function)
        if not is_called_at_once or not is_own or self._is_in_function:
            return original(function, *args, **kwargs)

        self.notice_own_graph()
        self._own_calls += 1
        self._own_calls_as_graphs += not tf.config.functions_run_eagerly()

        def as_written() -> Any:
            return original(function, *args, **kwargs)

        def op_by_op() -> Any:
            named = {name: data.with_tensors(value) for name, value in kwargs.items()}
            returned = original(function, *inlining.as_function_takes_them(function, args), **named)
            return tf.nest.map_structure(_as_function_returns_it, returned)

        is_compiled_by_us = self._compiles and (not function._jit_compile or "_tfmatrix_xla" in vars(function))
        if is_compiled_by_us:
            vars(function).update(_jit_compile=True, _tfmatrix_xla=True)
        return self._call_in_mode("its tf.function", as_written, op_by_op, is_compiled_by_us)

    @staticmethod
    def mark_as_own(function: Any) -> None:
        """The script calls this tf.function itself, though it may wrap a function of TensorFlow's."""
        vars(function)["_tfmatrix_own"] = True

    # ---- Keras's graphs

    def call_keras(self, model: Any, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a method of a model that makes a graph, such as `predict`."""

        def call() -> Any:
            return method(*args, **kwargs)

        is_compiled_by_us = self._compiles and (model.jit_compile is not True or "_tfmatrix_xla" in vars(model))
        if is_compiled_by_us:
            vars(model)["_tfmatrix_xla"] = True
            model.jit_compile = True
            if not model.jit_compile:
                self._refuse("its model", ValueError("Keras will not compile this model"))
        return self._call_in_mode("its model", call, call, is_compiled_by_us)

    def _call_in_mode(
        self, what: str, as_written: Callable[[], Any], op_by_op: Callable[[], Any], is_compiled_by_us: bool
    ) -> Any:
        with self.inside(), self._in_function():
            if self._is_eager and not tf.config.functions_run_eagerly():
                return self._call_op_by_op(what, as_written, op_by_op)
            try:
                return as_written()
            except Exception as error:
                if is_compiled_by_us:
                    self._refuse(what, error)
                raise

    def _call_op_by_op(self, what: str, as_written: Callable[[], Any], op_by_op: Callable[[], Any]) -> Any:
        tf.config.run_functions_eagerly(True)
        try:
            return op_by_op()
        except Exception as error:
            eager_error = error
        finally:
            tf.config.run_functions_eagerly(False)

        as_written()  # if this raises too, its error is the one that the script expects
        return self._refuse(what, eager_error)

    @contextlib.contextmanager
    def _in_function(self) -> Iterator[None]:
        self._is_in_function = True
        try:
            yield
        finally:
            self._is_in_function = False
