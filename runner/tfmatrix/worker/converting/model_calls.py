"""Watch a step for the models that it calls, and keep what each was called with."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.failure import Unsupported
from ..shared.scheme import Array
from ..tf import guards, layer_calls
from ..tf.state import same_bits
from ..tf.variables import Inventory
from ..trial import Trial

_MOST_CALLS = 8  # of one model; `predict` makes one for each batch
_Function = type(tf.function(lambda: None))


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


class Call:
    """One call of a model, or of a method of a tf.Module."""

    def __init__(self, model: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._model = model
        self.method = method

        is_keras = isinstance(model, tf.keras.Model)
        parameters = list(inspect.signature(model.call if is_keras else getattr(model, method)).parameters)
        self._takes_training = is_keras or "training" in parameters
        if "training" in parameters:
            args = args[: parameters.index("training")]

        self._arguments = (args, {name: value for name, value in kwargs.items() if name != "training"})
        self.inputs = [_as_input(leaf) for leaf in tf.nest.flatten(self._arguments) if _is_data(leaf)]

    def repeats(self, other: Call) -> bool:
        if self.method != other.method or self._signature() != other._signature():
            return False
        return all(map(same_bits, self.inputs, other.inputs))

    def _signature(self) -> list[Any]:
        return [leaf.dtype.name if _is_data(leaf) else id(leaf) for leaf in tf.nest.flatten(self._arguments)]

    def infer(self, tensors: Sequence[Any]) -> Any:
        """Make the same call with training off, and with `tensors` in the place of `inputs`."""
        remaining = iter(tensors)
        args, kwargs = tf.nest.map_structure(lambda leaf: next(remaining) if _is_data(leaf) else leaf, self._arguments)
        if self._takes_training:
            kwargs["training"] = False
        return getattr(self._model, self.method)(*args, **kwargs)


class CalledModel:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.calls: list[Call] = []
        self.calls_left_out = 0
        self.keep_weights()

    def _own_variables(self) -> list[Any]:
        return list(Inventory({"": self.model}).variables.values())

    def keep_weights(self) -> None:
        self.variables = self._own_variables()
        self.weights = [np.array(arrays.as_array(variable)) for variable in self.variables]

    def has_new_variables(self) -> bool:
        return len(self._own_variables()) != len(self.variables)

    def add(self, call: Call) -> None:
        """Of very many calls, the first few and the last few stay."""
        if any(map(call.repeats, self.calls)):
            return
        self.calls.append(call)
        if len(self.calls) > _MOST_CALLS:
            del self.calls[_MOST_CALLS // 2]
            self.calls_left_out += 1


class _Watcher:
    def __init__(self, trains: bool) -> None:
        self.models: dict[int, CalledModel] = {}  # by their ids
        self.is_watching = True
        self._trains = trains

    def call_layer(self, original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(original, layer, *args, **kwargs)
        if not isinstance(layer, tf.keras.Model):
            return run()
        return self.call(run, layer, "__call__", args, kwargs)

    def call(self, run: Callable[[], Any], model: Any, method: str, args: Any, kwargs: Any) -> Any:
        if not self.is_watching or not _has_values(args, kwargs):
            return run()

        if id(model) not in self.models:
            self.models[id(model)] = CalledModel(model)
        called = self.models[id(model)]
        called.add(Call(model, method, args, kwargs))

        self.is_watching = False  # the models within it are parts of it
        try:
            returned = run()
        finally:
            self.is_watching = True

        # A step's weights are those that it starts from. A script that does not train may load its own later.
        if called.has_new_variables() or not self._trains:
            called.keep_weights()
        return returned

    def watch_class(self, module_class: Any) -> None:
        """In code that trains, any other method than `__call__` may be the training step itself."""
        if issubclass(module_class, tf.keras.layers.Layer):
            return
        for name, method in list(vars(module_class).items()):
            is_wanted = name == "__call__" or not (self._trains or name.startswith("_"))
            is_method = inspect.isfunction(method) or isinstance(method, _Function)
            if is_wanted and is_method and guards.is_own_function(method):
                setattr(module_class, name, self._watched(name, method))

    def _watched(self, name: str, method: Any) -> Callable[..., Any]:
        if isinstance(method, _Function):
            method = method.python_function

        @functools.wraps(method)
        def watched(module: Any, *args: Any, **kwargs: Any) -> Any:
            return self.call(functools.partial(method, module, *args, **kwargs), module, name, args, kwargs)

        return watched


def _has_values(args: Any, kwargs: Any) -> bool:
    """Keras also calls a model on symbols, to build it."""
    leaves = tf.nest.flatten((args, kwargs))
    has_symbols = any(type(leaf).__name__.endswith("KerasTensor") for leaf in leaves)
    return tf.executing_eagerly() and not has_symbols and any(map(_is_data, leaves))


def _subclasses(base: type) -> set[type]:
    found: set[type] = set(base.__subclasses__())
    for subclass in list(found):
        found |= _subclasses(subclass)
    return found


def made_by(trial: Trial, trains: bool) -> list[CalledModel]:
    """Run the step op by op, and return the outermost models that it calls."""
    tf.config.run_functions_eagerly(True)
    trial.run(0)  # this may make variables, which only a later run starts from the fixture's values

    watcher = _Watcher(trains)
    layer_calls.intercept(watcher.call_layer)
    for module_class in _subclasses(tf.Module):
        watcher.watch_class(module_class)
    # A script that does not train defines its classes anew in each run.
    tf.Module.__init_subclass__ = classmethod(lambda module_class, **_: watcher.watch_class(module_class))

    trial.run(0)
    watcher.is_watching = False
    return list(watcher.models.values())
