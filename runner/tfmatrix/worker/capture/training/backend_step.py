"""The step of `fit` or `train_on_batch` where Keras is on JAX or PyTorch. Its tensors are named as on TensorFlow."""

from __future__ import annotations

import functools
from typing import Any, Callable

import tensorflow as tf

from ...keras_backends import backend
from ...loaders.case import Supervisor
from ...recording.recorder import Outputs
from ...shared.scheme import Array
from ...tf.variables import Inventory
from ...tf.wrappers import unwrap
from .. import hooks, optimizer_calls
from . import data, keras_step
from .inlining import Inliner
from .openings import Opening
from .step import Step


def keep_weights_in_model() -> None:
    """On JAX, `fit` takes the values out of the variables just before its first step."""
    if hasattr(tf.keras.Model, "_purge_model_variables"):
        hooks.replace(tf.keras.Model, "_purge_model_variables", lambda *_, **__: None)


def as_tensorflow(value: Any) -> Any:
    """Data is frozen and compared in TensorFlow's tensors, whichever back end has made it."""

    def convert(leaf: Any, _: str) -> Any:
        return tf.convert_to_tensor(backend.as_numpy(leaf)) if tf.keras.ops.is_tensor(leaf) else leaf

    return data.map_leaves(value, "", convert)


def _as_numpy(value: Any) -> Any:
    return data.map_leaves(value, "", lambda leaf, _: leaf.numpy() if tf.is_tensor(leaf) else leaf)


def take(opening: Opening) -> Step:
    model = opening.model
    batch = as_tensorflow(keras_step.next_batch(iter(opening.batches)))
    given = keras_step.parts_of(tuple(batch) if isinstance(batch, list) else batch)

    model.run_eagerly = False
    model.jit_compile = backend.in_use().compiles_fit
    model.steps_per_execution = 1
    model.train_function = None

    def run(frozen: dict[str, Any], inliner: Inliner) -> Any:
        scale = float(model.optimizer.scale_loss(1.0))  # on TensorFlow, the loss is what the tape differentiates
        logs = model.train_on_batch(**_as_numpy(frozen), return_dict=True)
        outputs = {"metrics": data.outputs_in(keras_step.flat_logs(logs))}
        if model.trainable_weights and "loss" in logs:
            outputs["loss"] = logs["loss"] * scale
        return outputs

    return Step(given, run, code=model, is_traced=False, model=model)


class GradientCollector(Supervisor):
    """Adds the gradients that the optimizer was given to the outputs of each run."""

    def __init__(self) -> None:
        self._gradients: dict[int, Array] = {}  # by the id of their variable's stand-in
        optimizer_calls.intercept(self._update)

    def _update(self, optimizer: Any, gradients: list[Any], variables: list[Any], apply: Callable[[Any], Any]) -> Any:
        for gradient, variable in zip(gradients, variables):
            if gradient is not None:
                backend.in_use().observe(gradient, functools.partial(self._receive, id(unwrap(variable))))
        return apply(gradients)

    def _receive(self, key: int, gradient: Array) -> None:
        self._gradients[key] = gradient

    def supervise(self, run: Callable[[], Outputs], inventory: Callable[[], Inventory]) -> Outputs:
        self._gradients.clear()
        outputs = run()
        for name, variable in inventory().variables.items():
            if id(variable) in self._gradients:
                outputs[f"grads/{name}"] = self._gradients[id(variable)]
        return outputs
