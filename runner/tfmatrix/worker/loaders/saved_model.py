"""A `.keras`, `.h5` or SavedModel as a case: each cell loads it, runs it forward, and takes its gradients."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
import tensorflow as tf

from ..server.failure import CaseError
from ..server.job import Job
from ..shared import scheme
from ..shared.wire import Json
from . import model_inputs
from .case import Case


class _Signature(tf.Module):  # type: ignore[misc]
    """One signature of a SavedModel, with its variables under their stored names."""

    def __init__(self, path: str, wanted: str | None) -> None:
        super().__init__()
        self._tf_loaded = getattr(tf.saved_model, "load_v2", tf.saved_model.load)(path)
        names = sorted(self._tf_loaded.signatures)
        if wanted is None and len(names) == 1:
            wanted = names[0]
        # Keras 3 exports one function under both of these names.
        if wanted is None and names == ["serve", "serving_default"]:
            wanted = names[1]
        if wanted not in names:
            offer = f"set `signature` to one of: {', '.join(names)}" if names else "save it again with `signatures=`"
            problem = f"no signature {wanted}" if wanted else f"{len(names)} signatures"
            raise CaseError(f"the SavedModel has {problem}; {offer}")
        function = self._tf_function = self._tf_loaded.signatures[wanted]
        self.weights: dict[str, Any] = {}
        for variable in function.variables:
            name = variable.name.split(":")[0]
            self.weights[f"{name}_{len(self.weights)}" if name in self.weights else name] = variable
        graph = function.graph.as_graph_def()
        nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
        types = {attr.type for node in nodes for attr in node.attr.values() if attr.type}
        self.tfmatrix_dtypes = frozenset(tf.as_dtype(number).name for number in types)

    def specs(self) -> dict[str, Any]:
        function = self._tf_function
        if function.structured_input_signature:
            return dict(function.structured_input_signature[1])
        return dict(zip(function._arg_keywords, function.inputs))

    def __call__(self, tensors: dict[str, Any]) -> Any:
        return self._tf_function(**tensors)


def _keras_specs(model: Any) -> dict[str, Any]:
    try:
        inputs = model.inputs or []
    except AttributeError:
        inputs = []
    # Names that Keras makes up differ between versions, so a lone input is always `input`.
    return {"input" if len(inputs) == 1 else spec.name.split(":")[0]: spec for spec in inputs}


def _forward(model: Any, tensors: dict[str, Any]) -> Any:
    if isinstance(model, _Signature):
        return model(tensors)
    ordered = [tensors[name] for name in _keras_specs(model)] or list(tensors.values())
    structure = (
        getattr(model, "_inputs_struct", None) or getattr(model, "_nested_inputs", None) if ordered[1:] else None
    )
    if structure is not None:
        return model(tf.nest.pack_sequence_as(structure, ordered), training=False)
    return model(ordered[0] if len(ordered) == 1 else tensors, training=False)


def _weighted_sum(outputs: list[Any]) -> Any:
    """A fixed, uneven mix of the outputs: the plain sum of a softmax is constant and has no gradient."""
    table = tf.constant(scheme.signs()[:1021] * np.linspace(0.5, 1.5, 1021, dtype=np.float32))
    flat = [tf.reshape(output, [-1]) for output in outputs]
    return [tf.reduce_sum(x * tf.cast(tf.gather(table, tf.range(tf.size(x)) % 1021), x.dtype)) for x in flat]


def _step(job: Job, model: Any, tensors: dict[str, Any]) -> Json:
    weights = [variable for variable in model.trainable_variables if tf.as_dtype(variable.dtype).is_floating]
    if not weights:
        return {"output": _forward(model, tensors)}
    try:
        with tf.GradientTape() as tape:
            floats = [x for x in tf.nest.flatten(_forward(model, tensors)) if x.dtype.is_floating]
            total = _weighted_sum(floats)
        gradients = {"grads": tape.gradient(total, weights)} if floats else {}
    except LookupError as error:
        job.note(f"only the forward pass is compared: {str(error).splitlines()[0][:200]}")
        gradients = {}
    return {"output": _forward(model, tensors), **gradients}


def load(job: Job) -> Case:
    asked = job.request["case"]

    @functools.lru_cache(maxsize=None)
    def build() -> Any:
        if os.path.isdir(asked["entry"]):
            return _Signature(asked["entry"], asked.get("signature"))
        return tf.keras.models.load_model(asked["entry"], compile=False)

    def inputs() -> dict[str, Any]:
        model = build()
        specs = model.specs() if isinstance(model, _Signature) else _keras_specs(model)
        return model_inputs.for_specs(specs, asked.get("inputs"))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def step(_model: Any, **tensors: Any) -> Json:
        return _step(job, _model, tensors)

    return Case(step=step, inputs=inputs, build=build, own_weights=True)
