"""Run the step in a tf.function that XLA compiles."""

from __future__ import annotations

import inspect
from typing import Any

import tensorflow as tf

from ..tf import guards
from ..tf.variables import Inventory
from .direct import DirectRunner
from .runner import Step

# The argument of tf.function that asks for XLA had another name before TensorFlow 2.5.
_COMPILE = "jit_compile" if "jit_compile" in inspect.signature(tf.function).parameters else "experimental_compile"


def _compile_own_functions() -> None:
    original = tf.function

    def function(func: Any = None, *args: Any, **options: Any) -> Any:
        if func is None:  # used as @tf.function(...)
            return lambda decorated: function(decorated, *args, **options)
        # Keras's outer functions iterate over datasets, which XLA cannot; compile() covers the inner ones.
        if guards.is_own_function(func):
            options[_COMPILE] = True
        return original(func, *args, **options)

    tf.function = function


def _compile_keras_models() -> None:
    original = tf.keras.Model.compile

    def compile_model(model: Any, *args: Any, **options: Any) -> Any:
        options["jit_compile"] = True
        return original(model, *args, **options)

    tf.keras.Model.compile = compile_model


class XlaRunner(DirectRunner):
    compiles = True

    def govern_own_graphs(self) -> None:
        _compile_own_functions()
        _compile_keras_models()

    def govern_own_models(self, inventory: Inventory) -> None:
        """A model on which compile() was never called can still predict()."""
        for layer in inventory.layers.values():
            if isinstance(layer, tf.keras.Model) and hasattr(layer, "jit_compile"):
                layer.jit_compile = True

    @staticmethod
    def wrapped(step: Step) -> Step:
        return tf.function(step, **{_COMPILE: True})


RUNNER = XlaRunner
