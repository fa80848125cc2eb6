"""What a rewritten script calls. Each method does what the script wrote, and takes note of it.

`asides` holds the places of the arguments that are no results, such as a version or a literal.
"""

from __future__ import annotations

import builtins
import functools
import json
import logging
import operator
import pprint
import sys
import traceback
import types
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops
from tensorflow.python.trackable.autotrackable import AutoTrackable

from ..training.openings import Function
from . import own_checks, replay
from .clock import Clock
from .graphs import Graphs
from .printed import Printed, current_place
from .sources import Sources
from .values import Kind, Piece, Values, has_decimals

_PRINTERS = (builtins.print, pprint.pprint, traceback.print_exc)
_LOGGING_LEVELS = ("debug", "info", "warning", "warn", "error", "exception", "critical")
_FORMATTERS = (str, repr, format, json.dumps, pprint.pformat, np.array2string, np.array_str, np.array_repr)
_ROUNDERS = (round, np.round, np.around)
_METHODS_WITH_GRAPHS = ("predict", "predict_on_batch", "evaluate", "test_on_batch")
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_KERAS_PACKAGES = ("keras", "tf_keras")
# These read a tensor's memory, without calling any of its methods.
_ARRAY_PACKAGES = ("numpy", "scipy", "sklearn", "pandas")


def _is_among(function: Any, functions: Sequence[Any]) -> bool:
    return any(function is each for each in functions)


def _package_of(function: Any, owner: Any) -> str:
    """Keras counts as a part of TensorFlow."""
    if isinstance(function, np.ufunc):
        return "numpy"
    module = getattr(function, "__module__", None) or type(owner).__module__
    package = str(module).partition(".")[0]
    return "tensorflow" if package in _KERAS_PACKAGES else package


def _writes_to_terminal(owner: Any, name: str) -> bool:
    return name == "write" and (owner is sys.stdout or owner is sys.stderr or getattr(owner, "__name__", "") == "tqdm")


def _logs(function: Any, owner: Any, name: str) -> bool:
    is_of_logging = getattr(function, "__module__", None) in ("logging", "absl.logging")
    return name in _LOGGING_LEVELS and (is_of_logging or isinstance(owner, logging.Logger))


def _is_model(function: Any) -> bool:
    if isinstance(function, tf.keras.layers.Layer):
        return isinstance(function, tf.keras.Model)
    return isinstance(function, AutoTrackable)  # a tf.Module, or what tf.saved_model.load() gives


def _is_lite_model(function: Any, owner: Any, name: str) -> bool:
    reads_interpreter = type(owner).__name__ == "Interpreter" and name == "get_tensor"
    return reads_interpreter or type(function).__name__ == "SignatureRunner"


def _runs_session(owner: Any, name: str) -> bool:
    is_session = isinstance(owner, (tf.compat.v1.Session, tf.compat.v1.InteractiveSession))
    return is_session or (name == "eval" and tf.is_tensor(owner))


class Calls:
    def __init__(self, graphs: Graphs, values: Values, printed: Printed, sources: Sources, clock: Clock) -> None:
        self._graphs = graphs
        self._values = values
        self._printed = printed
        self._sources = sources
        self._clock = clock

    # ---- Calls

    def callee(self, function: Any, asides: Sequence[int]) -> Any:
        """Give what to call in the place of `function`, which is mostly that itself."""
        if self._graphs.is_inside:
            return functools.partial(self._print_inside, function) if function is print else function

        owner = None
        name = ""
        if not isinstance(function, (type, tf.keras.layers.Layer, AutoTrackable)):
            owner = getattr(function, "__self__", None)
            name = str(getattr(function, "__name__", ""))
        package = _package_of(function, owner)

        return (
            self._for_printing(function, owner, name, asides)
            or self._for_models(function, owner, name)
            or self._clock.stand_in_for(function, owner, name)
            or self._sources.stand_in_for(function, owner, name, package)
            or self._for_arrays(function, package)
            or function
        )

    def _for_printing(self, function: Any, owner: Any, name: str, asides: Sequence[int]) -> Any:
        if _is_among(function, _PRINTERS) or _writes_to_terminal(owner, name) or _logs(function, owner, name):
            return functools.partial(self._print, function, asides)
        if function is getattr(builtins, "display", None):  # a notebook's
            return functools.partial(self._print, print, asides)
        if _is_among(function, _FORMATTERS) or _is_among(function, _ROUNDERS):
            return functools.partial(self._show, function, asides)
        if name == "round" and isinstance(owner, (np.ndarray, np.generic)):
            return functools.partial(self._show, type(owner).round, (), owner)
        if isinstance(owner, str) and isinstance(function, types.BuiltinMethodType):
            return functools.partial(self._call_text_method, function, asides)
        if function is map:
            return self._map
        return None

    def _for_models(self, function: Any, owner: Any, name: str) -> Any:
        if isinstance(function, Function):
            self._graphs.mark_as_own(function)
            return function
        if isinstance(function, tf.types.experimental.ConcreteFunction):
            return functools.partial(self._call_graph, function)
        if isinstance(owner, tf.keras.Model) and name in _METHODS_WITH_GRAPHS:
            return functools.partial(self._call_model, functools.partial(self._call_keras, owner, function))
        if _is_model(function) or (isinstance(owner, tf.keras.Model) and name in ("call", "__call__")):
            return functools.partial(self._call_model, function)
        if isinstance(function, tf.keras.layers.Layer):
            return functools.partial(self._call_layer, function)
        if _is_lite_model(function, owner, name):
            return functools.partial(self._call_model, functools.partial(self._call_graph, function))
        if _runs_session(owner, name):
            return functools.partial(self._call_graph, function)
        return None

    def _for_arrays(self, function: Any, package: str) -> Any:
        if package in _ARRAY_PACKAGES:
            return functools.partial(self._call_with_arrays, function)
        return None

    def _call_with_arrays(self, *call: Any, **kwargs: Any) -> Any:
        function, *args = call
        return function(*map(self._as_it_leaves, args), **kwargs)

    def _as_it_leaves(self, value: Any) -> Any:
        if isinstance(value, ops.EagerTensor):
            return self._values.leaving(value)
        if type(value) in (list, tuple) and value and isinstance(value[0], ops.EagerTensor):
            return type(value)(map(self._as_it_leaves, value))
        return value

    # ---- Models

    def _call_layer(self, *call: Any, **kwargs: Any) -> Any:
        layer, *args = call
        with self._graphs.inside():
            return layer(*args, **kwargs)

    def _call_model(self, *call: Any, **kwargs: Any) -> Any:
        returned = self._call_layer(*call, **kwargs)
        self._printed.add_returned(self._values.pieces(returned))
        return returned

    def _call_keras(self, *call: Any, **kwargs: Any) -> Any:
        self._values.has_narrow_floats |= tf.keras.backend.floatx() != "float64"  # evaluate() gives Python's floats
        return self._graphs.call_keras(*call, **kwargs)

    def _call_graph(self, *call: Any, **kwargs: Any) -> Any:
        """Call what is a graph in every mode, such as a concrete function or a session."""
        function, *args = call
        self._graphs.notice_own_graph()
        returned = self._call_layer(function, *args, **kwargs)
        self._values.notice_result(returned)
        return returned

    # ---- Printing

    def _pieces_of(self, arguments: Sequence[Any], asides: Sequence[int]) -> list[Piece]:
        pieces = []
        for place, argument in enumerate(arguments):
            pieces += self._values.pieces(argument, is_aside=place in asides)
        return pieces

    def _print(self, *call: Any, **kwargs: Any) -> Any:
        function, asides, *args = call
        texts = [text for text in (*args, kwargs.get("end")) if isinstance(text, str)]
        is_progress_bar = any("\r" in text or "\b" in text for text in texts)
        if not is_progress_bar:
            pieces = self._pieces_of(args, asides)
            error_class, _, _ = sys.exc_info()
            if error_class:  # the script prints from an `except` clause, where text is mostly the error's message
                pieces = [piece for piece in pieces if piece.kind is not Kind.UNKNOWN_TEXT]
                pieces.append(Piece(Kind.WORD, error_class.__name__))
            self._printed.add_printed(pieces, current_place())
        return function(*args, **kwargs)

    def _print_inside(self, *call: Any, **kwargs: Any) -> Any:
        function, *args = call
        if any(isinstance(argument, ops.EagerTensor) or has_decimals(str(argument)) for argument in args):
            self._printed.note("prints from a layer, a tf.function or a thread, and that is not compared")
        return function(*args, **kwargs)

    def _show(self, *call: Any, **kwargs: Any) -> Any:
        """Call a function that formats or rounds its first argument."""
        function, asides, *args = call
        shown = function(*args, **kwargs)
        if not args or shown is args[0]:
            return shown
        if isinstance(args[0], bytes):  # str() decodes it
            return shown
        return self._values.remember(shown, self._pieces_of(args[:1], asides))

    def _call_text_method(self, *call: Any, **kwargs: Any) -> Any:
        method, asides, *args = call
        if method.__name__ == "join" and args:
            args[0] = list(args[0])
        text = method(*args, **kwargs)
        if not isinstance(text, str) or text is method.__self__:
            return text

        pieces = list(self._values.behind(method.__self__))
        if method.__name__ in ("format", "format_map", "join"):
            pieces += self._pieces_of([*args, *kwargs.values()], asides)
        elif not pieces:
            return text
        return self._values.remember(text, pieces)

    def _map(self, function: Any, *iterables: Any) -> Any:
        """Follow the likes of `", ".join(map(str, values))`."""
        return map(self.callee(function, ()), *iterables)

    # ---- Formatting

    def field(self, value: Any, conversion: int, spec: str, is_aside: bool) -> Any:
        converted = _CONVERSIONS[conversion](value) if conversion in _CONVERSIONS else value
        pieces = [] if self._graphs.is_inside else self._values.pieces(value, is_aside)
        return format(converted, spec), pieces

    def text(self, *parts: Any) -> str:
        """Join the parts of an f-string: its literal text, and what `field` gave."""
        texts = []
        pieces: list[Piece] = []
        for part in parts:
            text, behind = (part, []) if isinstance(part, str) else part
            texts.append(text)
            pieces += behind
        return self._remember_text("".join(texts), pieces)

    def _remember_text(self, text: Any, pieces: list[Piece]) -> Any:
        if self._graphs.is_inside:
            return text
        return self._values.remember(text, pieces)

    def plus(self, left: Any, right: Any, add: Callable[[Any, Any], Any] = operator.add) -> Any:
        total = add(left, right)
        if not isinstance(total, str) or total is left or total is right:
            return total
        return self._remember_text(total, self._values.pieces([left, right]))

    def add_to(self, left: Any, right: Any) -> Any:
        return self.plus(left, right, operator.iadd)

    def percent(self, template: Any, filling: Any, asides: Sequence[int]) -> Any:
        text = template % filling
        if not isinstance(text, str) or self._graphs.is_inside:
            return text
        arguments = filling if type(filling) is tuple else (filling,)
        return self._remember_text(text, self._values.behind(template) + self._pieces_of(arguments, asides))

    # ---- Numbers

    def source(self, value: Any) -> Any:
        """Take an array or a tensor that the script made of literal numbers."""
        return value if self._graphs.is_inside else self._sources.nudged(value)

    def pair(self, a: Any, b: Any) -> tuple[Any, Any]:
        """Take two results that the script is about to compare."""
        if self._graphs.is_inside or own_checks.distance_within_round_off(a, b) is None or replay.is_tape_recording():
            return a, b

        a_in_mode = self._as_it_leaves(a)
        b_in_mode = self._as_it_leaves(b)
        distance = own_checks.distance_within_round_off(a_in_mode, b_in_mode)
        if distance is None:
            return a, b
        if distance:
            self._printed.note("compares two results that agree within round-off, so they were taken as equal")
        same = own_checks.richer(a_in_mode, b_in_mode)
        return same, same

    def compare(self, operation: str, a: Any, b: Any) -> Any:
        return getattr(operator, operation)(*self.pair(a, b))
