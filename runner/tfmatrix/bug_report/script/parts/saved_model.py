"""The case that stands for a saved model. It does what the worker's loader of saved models does."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from . import given_saved_model as given

if given.is_keras_file:

    def build() -> Any:
        if given.has_options:
            import inspect

            options: Any = {"compile": False, "custom_objects": {}}
            if given.imports:
                import importlib

                for module in given.imports:
                    for name, value in vars(importlib.import_module(module)).items():
                        is_code = inspect.isclass(value) or inspect.isfunction(value)
                        if is_code and value.__module__.split(".")[0] not in ("keras", "tf_keras", "tensorflow"):
                            options["custom_objects"][name] = value
            if given.allows_lambdas:
                if "safe_mode" in inspect.signature(tf.keras.models.load_model).parameters:
                    options["safe_mode"] = False
            return tf.keras.models.load_model(given.entry, **options)
        else:
            return tf.keras.models.load_model(given.entry, compile=False)

    def forward(model: Any, tensors: dict[str, Any]) -> Any:
        if len(tensors) == 1:
            return model(*tensors.values(), training=False)
        ordered = [tensors[spec.name.split(":")[0]] for spec in getattr(model, "inputs", None) or []]
        structure = getattr(model, "_inputs_struct", None) or getattr(model, "_nested_inputs", None)
        return model(tf.nest.pack_sequence_as(structure, ordered) if ordered else tensors, training=False)

else:

    def build() -> Any:
        model = tf.Module()
        model._tf_loaded = tf.compat.v2.saved_model.load(given.entry)
        signatures = model._tf_loaded.signatures
        if given.signature:
            model._tf_function = signatures[given.signature]
        else:
            model._tf_function = signatures[max(signatures)]
        model.weights = {}
        for variable in model._tf_function.variables:
            name = variable.name.split(":")[0]
            model.weights[f"{name}_{len(model.weights)}" if name in model.weights else name] = variable
        return model

    def forward(model: Any, tensors: dict[str, Any]) -> Any:
        return model._tf_function(**tensors)


if given.needs_gradients:

    def uneven_sum(output: Any) -> Any:
        """Mix the values with fixed factors, since the plain sum of a softmax has no gradient."""
        words = np.arange(1, 1022, dtype=np.uint32)
        for factor, shift in ((0x9E3779B1, 15), (0x85EBCA77, 13), (0x9E3779B1, 15)):
            words *= np.uint32(factor)
            words ^= words >> np.uint32(shift)
        signs = 1 - 2 * (words * np.uint32(0x85EBCA77) >> np.uint32(31)).astype(np.float32)
        table = signs * np.linspace(0.5, 1.5, 1021, dtype=np.float32)
        flat = tf.reshape(output, [-1])
        return tf.reduce_sum(flat * tf.cast(tf.gather(table, tf.range(tf.size(flat)) % 1021), flat.dtype))


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def step(_model: Any, **tensors: Any) -> dict[str, Any]:
    if given.needs_gradients:
        if given.is_keras_file:
            weights: Any = [v for v in _model.trainable_variables if tf.as_dtype(v.dtype).is_floating]
        else:
            weights = {f"weights/{key}": v for key, v in _model.weights.items() if v.trainable and v.dtype.is_floating}
        with tf.GradientTape() as tape:
            sums = [uneven_sum(x) for x in tf.nest.flatten(forward(_model, tensors)) if x.dtype.is_floating]
        return {"output": forward(_model, tensors), "grads": tape.gradient(sums, weights) if sums and weights else {}}
    else:
        return {"output": forward(_model, tensors)}
