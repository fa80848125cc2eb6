"""Get between a step and each call of a Keras layer."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from typing import Any, Callable

import tensorflow as tf


def _base_classes() -> list[Any]:
    """Where eager execution is off, Keras 2 gives every layer another base class."""
    usual = tf.keras.layers.Layer
    module_without_eager = f"{usual.__module__}_v1"
    if importlib.util.find_spec(module_without_eager) is None:
        return [usual]
    return [usual, importlib.import_module(module_without_eager).Layer]


def _intercept_in(base_class: Any, hook: Callable[..., Any]) -> None:
    original = base_class.__call__

    @functools.wraps(original)  # with Keras's module name, AutoGraph treats it as it did the original
    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        return hook(original, layer, *args, **kwargs)

    base_class.__call__ = call


def intercept(hook: Callable[..., Any]) -> None:
    """Have each call of a layer go to `hook(original, layer, *args, **kwargs)`, for the rest of the process."""
    for base_class in _base_classes():
        _intercept_in(base_class, hook)
