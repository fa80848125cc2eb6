"""Watch a step for the models that it calls, and keep what each was called with."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.failure import Unsupported
from ..shared.scheme import Array
from ..tf import layer_calls
from ..tf.own_code import has_own_class
from ..tf.variables import Inventory
from ..trial import Trial


def _is_data(value: Any) -> bool:
    return isinstance(value, np.ndarray) or tf.is_tensor(value)


def _as_input(value: Any) -> Array:
    """numpy's floats are float64, and the model itself would cast them."""
    if isinstance(value, (tf.RaggedTensor, tf.SparseTensor)):
        raise Unsupported("the model takes a ragged or sparse tensor, which a converted model cannot")
    array = np.array(arrays.as_array(value))
    if array.dtype == np.float64:
        return array.astype(tf.keras.backend.floatx())
    return array


def _takes_training(model: Any) -> bool:
    return isinstance(model, tf.keras.Model) or "training" in inspect.signature(model.__call__).parameters


class ModelCall:
    """One call of a model, with the weights that it had."""

    def __init__(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.model = model
        method = model.call if isinstance(model, tf.keras.Model) else model.__call__
        before_training = list(inspect.signature(method).parameters)
        if "training" in before_training:
            args = args[: before_training.index("training")]
        self._arguments = (args, {name: value for name, value in kwargs.items() if name != "training"})

        self.inputs = [_as_input(leaf) for leaf in tf.nest.flatten(self._arguments) if _is_data(leaf)]
        self.keep_weights()

    def keep_weights(self) -> None:
        self.variables = list(Inventory({"": self.model}).variables.values())
        self.weights = [np.array(arrays.as_array(variable)) for variable in self.variables]

    def infer(self, tensors: Sequence[Any]) -> Any:
        """Make the same call with training off, and with `tensors` in the place of `inputs`."""
        remaining = iter(tensors)
        args, kwargs = tf.nest.map_structure(lambda leaf: next(remaining) if _is_data(leaf) else leaf, self._arguments)
        if _takes_training(self.model):
            kwargs["training"] = False
        return self.model(*args, **kwargs)


class _Watcher:
    def __init__(self, prefers_last: bool) -> None:
        self.calls: dict[int, ModelCall] = {}  # by the model's id
        self.is_watching = True
        self._prefers_last = prefers_last

    def call(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        is_model = isinstance(model, tf.keras.Model) or not isinstance(model, tf.keras.layers.Layer)
        if not self.is_watching or not is_model or not _has_values(args, kwargs):
            return original(model, *args, **kwargs)

        call = ModelCall(model, args, kwargs)
        count_before = len(call.variables)
        self.is_watching = False  # the models within it are parts of it
        try:
            returned = original(model, *args, **kwargs)
        finally:
            self.is_watching = True

        if len(Inventory({"": model}).variables) != count_before:  # this call has built it
            call.keep_weights()
        if self._prefers_last or id(model) not in self.calls:
            self.calls[id(model)] = call
        return returned


def _has_values(args: Any, kwargs: Any) -> bool:
    """Keras also calls a model on symbols, to build it."""
    leaves = tf.nest.flatten((args, kwargs))
    has_symbols = any(type(leaf).__name__.endswith("KerasTensor") for leaf in leaves)
    return tf.executing_eagerly() and not has_symbols and any(map(_is_data, leaves))


def _module_classes(trial: Trial) -> set[type]:
    """Find the user's own classes of tf.Module that can be called, and are none of Keras's."""
    found = set()
    for value in tf.nest.flatten(trial.model) + list(trial.case.namespace.values()):
        is_module = isinstance(value, tf.Module) and not isinstance(value, tf.keras.layers.Layer)
        if is_module and callable(value) and has_own_class(value):
            found.add(type(value))
    return found


def _intercept_module(module_class: Any, watcher: _Watcher) -> None:
    original = module_class.__call__

    @functools.wraps(original)
    def call(module: Any, *args: Any, **kwargs: Any) -> Any:
        return watcher.call(lambda _, *a, **k: original.__get__(module, module_class)(*a, **k), module, *args, **kwargs)

    module_class.__call__ = call


def made_by(trial: Trial, prefers_last: bool) -> list[ModelCall]:
    """Run the step op by op, and return one call of each outermost model: its first, or else its last."""
    tf.config.run_functions_eagerly(True)
    trial.run(0)  # this may make variables, which only a later run starts from the fixture's values

    watcher = _Watcher(prefers_last)
    layer_calls.intercept(watcher.call)
    for module_class in _module_classes(trial):
        _intercept_module(module_class, watcher)

    trial.run(0)
    watcher.is_watching = False
    return list(watcher.calls.values())
