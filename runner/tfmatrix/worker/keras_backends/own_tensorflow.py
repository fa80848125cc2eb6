"""Notice code that needs TensorFlow itself. Its ops take another back end's tensors, so it might pass for that one."""

from __future__ import annotations

import contextlib
import linecache
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from ..server.failure import Unsupported
from ..tf.draws.callers import calling_frames, is_from
from ..tf.own_code import is_own_file, place_of
from . import backend

_OURS = f"{__name__.partition('.')[0]}."
_TENSORFLOW = "tensorflow."


def _at(file: str, line: int) -> str:
    return f"; at {place_of(file)}:{line}: {linecache.getline(file, line).strip()}"


def at_own_line() -> str:
    """Say which line of the case's own code is running, as the end of a sentence."""
    for frame in calling_frames():
        if is_own_file(frame.f_code.co_filename):
            return _at(frame.f_code.co_filename, frame.f_lineno)
    return ""


def refusal(at: str) -> Unsupported:
    return Unsupported(f"the code needs TensorFlow itself, so it cannot run on {backend.in_use().title}{at}")


def _is_wanted_by_keras(frames: Sequence[Any]) -> bool:
    """Keras has TensorFlow look up words and feed data on every back end. So may we, to name and compare arrays."""
    callers = [frame for frame in frames if not is_from(frame, _TENSORFLOW) and frame.f_globals is not globals()]
    return is_from(callers[0], "keras.", _OURS)


@contextlib.contextmanager
def refusing_ops() -> Iterator[None]:
    """Raise Unsupported at the end of a block in which the case has run an op of TensorFlow's."""
    places: list[str] = []

    def notice(*_: Any, **__: Any) -> None:
        if not places and not _is_wanted_by_keras(calling_frames()[1:]):
            places.append(at_own_line())

    op_callbacks.add_op_callback(notice)
    try:
        yield
    except Exception as error:
        if places:
            raise refusal(places[0]) from error
        raise
    finally:
        op_callbacks.remove_op_callback(notice)
    if places:
        raise refusal(places[0])


def _uses_tape(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and is_own_file(code.co_filename) and "GradientTape" in code.co_names


def _place_of_need(error: BaseException) -> str:
    """Find the own line that an error shows to need TensorFlow."""
    entries = [entry for entry in traceback.walk_tb(error.__traceback__) if not is_from(entry[0], _OURS)]
    if not entries:
        return ""

    for (frame, line), (called, _) in zip(entries, entries[1:]):
        if is_own_file(frame.f_code.co_filename) and is_from(called, _TENSORFLOW):
            return _at(frame.f_code.co_filename, line)

    last_frame, last_line = entries[-1]
    asks_for_eager_tensor = isinstance(error, AttributeError) and "'numpy'" in str(error)
    if is_own_file(last_frame.f_code.co_filename) and asks_for_eager_tensor:
        return _at(last_frame.f_code.co_filename, last_line)

    # Such a method has other parameters here, so the error comes before any line of it.
    for frame, _ in entries:
        for value in list(frame.f_locals.values()):
            method: Any = getattr(type(value), "train_step", None)
            if isinstance(value, tf.keras.Model) and _uses_tape(method):
                return _at(method.__code__.co_filename, method.__code__.co_firstlineno)
    return ""


def explain(error: BaseException) -> BaseException:
    """Give Unsupported in the place of an error that comes of needing TensorFlow."""
    if isinstance(error, Unsupported):
        return error

    inner: BaseException | None = error
    while inner:  # Keras may raise an error of its own in the place of the layer's
        at = _place_of_need(inner)
        if at:
            return refusal(at)
        inner = inner.__cause__ or inner.__context__
    return error
