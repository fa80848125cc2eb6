"""Switch off the random numbers of a step, so that it gives what an arm on TensorFlow gives with its layers off."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Iterator
from typing import Any, Callable
from unittest import mock

import tensorflow as tf

from ..server.failure import Unsupported
from ..tf.draws.callers import find_caller
from . import backend, own_tensorflow

_LARGEST_UNIFORM = 1 - 2.0**-24  # as a stream of `tf/draws` that is off gives
_OTHER_DRAWS = ("randint", "categorical", "shuffle", "gamma", "binomial", "beta")


def _filled(value: Any, shape: Any, dtype: Any) -> Any:
    return tf.keras.ops.zeros(shape, dtype or tf.keras.backend.floatx()) + value


def _dropout(inputs: Any, **_: Any) -> Any:
    return inputs


def _normal(shape: Any, mean: Any, dtype: Any, **_: Any) -> Any:
    return _filled(mean, shape, dtype)


def _uniform(shape: Any, minval: Any, maxval: Any, dtype: Any, **_: Any) -> Any:
    return _filled(minval + (maxval - minval) * _LARGEST_UNIFORM, shape, dtype)


_WHEN_OFF: dict[str, Callable[..., Any]] = {
    "dropout": _dropout,
    "normal": _normal,
    "truncated_normal": _normal,
    "uniform": _uniform,
}


def _replacement(name: str, original: Any) -> Callable[..., Any]:
    @functools.wraps(original)
    def draw(*args: Any, **kwargs: Any) -> Any:
        caller = find_caller()
        if caller is None or caller.makes_weights:
            return original(*args, **kwargs)
        if name not in _WHEN_OFF or not (caller.is_in_layer or name == "dropout"):
            raise Unsupported(
                f"the step calls keras.random.{name}, which gives other numbers on each back end"
                f"{own_tensorflow.at_own_line()}"
            )

        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        return _WHEN_OFF[name](**call.arguments)

    return draw


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    module = importlib.import_module(f"keras.src.backend.{backend.name_in_use()}.random")
    with contextlib.ExitStack() as stack:
        for name in (*_WHEN_OFF, *_OTHER_DRAWS):
            stack.enter_context(mock.patch.object(module, name, _replacement(name, getattr(module, name))))
        yield
