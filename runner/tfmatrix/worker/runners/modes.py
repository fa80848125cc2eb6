"""The ways to run a step with eager execution on. `session` has the other."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any, Callable

import tensorflow as tf

from ..recording.recorder import Outputs
from ..shared.scheme import Array
from ..tf import guards, outputs
from ..tf.variables import Inventory

_JIT = "jit_compile" if "jit_compile" in inspect.signature(tf.function).parameters else "experimental_compile"

WRAPPERS: dict[str, Callable[[Any], Any]] = {
    "eager": lambda step: step,
    "graph": tf.function,
    "graph-no-grappler": tf.function,
    "xla": lambda step: tf.function(step, **{_JIT: True}),
}


class Direct:
    """Calls the step, reads variables and writes them."""

    def __init__(self, step: Callable[..., Any]) -> None:
        self.function = step

    def prepare(self, inputs: dict[str, Array], inventory: Callable[[], Inventory]) -> None:
        """Nothing exists before the first call."""

    def call(self, inputs: dict[str, Array], inventory: Callable[[], Inventory]) -> Outputs:
        returned = self.function(**{name: tf.convert_to_tensor(array) for name, array in inputs.items()})
        leaves = outputs.flatten(returned, inventory())
        return {name: None if v is None else outputs.view(outputs.as_tensor(name, v)) for name, v in leaves.items()}

    def read(self, variable: Any) -> Array:
        return outputs.view(variable.read_value())

    def write(self, values: Iterable[tuple[Any, Array]]) -> None:
        for variable, value in values:
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.convert_to_tensor(value, variable.dtype))


def set_for_process(mode: str) -> None:
    """For a step that makes its own graphs (`WRAP = False`). Grappler's switch is process-wide in any case."""
    if mode == "eager":
        getattr(tf.config, "run_functions_eagerly", tf.config.experimental_run_functions_eagerly)(True)
    if mode != "xla":
        return
    function, compile_model = tf.function, tf.keras.Model.compile

    def compiled_function(func: Any = None, *args: Any, **options: Any) -> Any:
        if func is None:
            return lambda func: compiled_function(func, *args, **options)
        # Keras's outer functions iterate over datasets, which XLA cannot; compile() covers the inner ones.
        return function(func, *args, **({**options, _JIT: True} if guards.is_own_function(func) else options))

    def compiled_model(model: Any, *args: Any, **options: Any) -> Any:
        return compile_model(model, *args, **{**options, "jit_compile": True})

    tf.function, tf.keras.Model.compile = compiled_function, compiled_model


def compile_with_xla(inventory: Inventory) -> None:
    """Models that were never compiled can still predict()."""
    for layer in inventory.layers.values():
        if isinstance(layer, tf.keras.Model) and hasattr(layer, "jit_compile"):
            layer.jit_compile = True
