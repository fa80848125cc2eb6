"""Catch the calls that would make an arm measure something other than what its row says."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Callable

import tensorflow as tf

from ..server.failure import CaseError
from .own_code import has_own_class, is_own_file

# The methods of a Keras model that make a graph of their own.
_METHODS_WITH_GRAPHS = ("fit", "predict", "evaluate", "train_on_batch", "test_on_batch", "predict_on_batch")
# The class of what tf.function returns is in another module from version to version.
_Function = type(tf.function(lambda: None))


@contextlib.contextmanager
def before(owner: Any, name: str, hook: Callable[..., None]) -> Iterator[None]:
    """Call `hook` with the arguments of each call of `owner.name` within the block."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        hook(*args, **kwargs)
        return original(*args, **kwargs)

    # A traced step may make the call, and AutoGraph must not rewrite the hook along with the step.
    setattr(owner, name, tf.autograph.experimental.do_not_convert(watched))
    try:
        yield
    finally:
        setattr(owner, name, original)


class BoundStep(functools.partial):  # type: ignore[type-arg]
    """The step with its model. It is the runner, and not the case, that makes a tf.function of this."""


def is_own_function(function: Any) -> bool:
    """Say whether something callable is the case's own: a function, a partial of one, or an object such as a model."""
    if isinstance(function, BoundStep):
        return False
    if isinstance(function, functools.partial):
        return is_own_function(function.func)
    if isinstance(function, tf.keras.layers.Layer) or has_own_class(function):
        return True

    function = getattr(function, "__wrapped__", function)  # looks through one decorator
    code = getattr(function, "__code__", None)
    return is_own_file(getattr(code, "co_filename", None))


def _refuse(what: str, *_: Any, **__: Any) -> None:
    raise CaseError(f"the step calls {what}, which makes a graph of its own; add `WRAP = False` to the case")


def _refuse_own_function(function: Any, *_: Any, **__: Any) -> None:
    """Refuse a tf.function of the case's. Those inside TensorFlow and Keras are beyond the case's control."""
    if is_own_function(function.python_function):
        _refuse("a tf.function")


@contextlib.contextmanager
def no_graphs_of_its_own() -> Iterator[None]:
    """Refuse a step that makes its own graph, since it would run that in the eager arm too, and agree with itself."""
    with contextlib.ExitStack() as stack:
        for name in _METHODS_WITH_GRAPHS:
            refuse_method = functools.partial(_refuse, f"{name}()")
            stack.enter_context(before(tf.keras.Model, name, refuse_method))
        stack.enter_context(before(_Function, "__call__", _refuse_own_function))
        yield


@contextlib.contextmanager
def noticing_checkpoints(notice: Callable[[], None]) -> Iterator[None]:
    """Call `notice` whenever the block reads saved weights."""
    readers = [
        (tf.train.Checkpoint, "restore"),
        (tf.train.Checkpoint, "read"),
        (tf.train, "load_checkpoint"),
        (tf.keras.Model, "load_weights"),
        (tf.keras.models, "load_model"),
        (tf.saved_model, "load"),
    ]

    def hook(*_: Any, **__: Any) -> None:
        notice()

    with contextlib.ExitStack() as stack:
        for owner, name in readers:
            if hasattr(owner, name):  # older versions lack some
                stack.enter_context(before(owner, name, hook))
        yield
