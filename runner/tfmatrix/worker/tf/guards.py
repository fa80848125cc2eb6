"""Catch the calls that would make an arm measure something other than what its row says."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Callable

import tensorflow as tf

from ..server.failure import CaseError
from .variables import is_own_file

_LOOPS = ("fit", "predict", "evaluate", "train_on_batch", "test_on_batch", "predict_on_batch")
_Function = type(tf.function(lambda: None))


@contextlib.contextmanager
def before(owner: Any, name: str, hook: Callable[..., None]) -> Iterator[None]:
    """Call `hook` with the arguments of each call of `owner.name`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        hook(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, tf.autograph.experimental.do_not_convert(watched))
    try:
        yield
    finally:
        setattr(owner, name, original)


def is_own_function(function: Any) -> bool:
    function = getattr(function, "__wrapped__", function)
    return is_own_file(getattr(getattr(function, "__code__", None), "co_filename", None))


@contextlib.contextmanager
def no_graphs_of_its_own() -> Iterator[None]:
    """A step that makes its own graph would run it in the eager arm too, and agree with itself."""

    def refuse(what: str, *_: Any, **__: Any) -> None:
        raise CaseError(f"the step calls {what}, which makes a graph of its own; add `WRAP = False` to the case")

    def check(function: Any, *_: Any, **__: Any) -> None:
        if is_own_function(function.python_function):
            refuse("a tf.function")

    with contextlib.ExitStack() as stack:
        for name in _LOOPS:
            stack.enter_context(before(tf.keras.Model, name, functools.partial(refuse, f"{name}()")))
        stack.enter_context(before(_Function, "__call__", check))
        yield


@contextlib.contextmanager
def noticing_checkpoints(notice: Callable[[], None]) -> Iterator[None]:
    readers = [(tf.train.Checkpoint, "restore"), (tf.train.Checkpoint, "read"), (tf.train, "load_checkpoint")]
    readers += [(tf.keras.Model, "load_weights"), (tf.keras.models, "load_model"), (tf.saved_model, "load")]
    with contextlib.ExitStack() as stack:
        for owner, name in readers:
            if hasattr(owner, name):
                stack.enter_context(before(owner, name, lambda *_, **__: notice()))
        yield
