"""A `.keras`, `.h5` or SavedModel as a case: each cell loads it, runs it forward, and takes its gradients."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
import tensorflow as tf

from ..keras_backends import backend
from ..server.failure import CaseError
from ..server.job import Job
from ..shared import scheme
from ..shared.messages import Describe
from ..shared.scheme import Array
from . import keras_files, model_inputs
from .case import Case

_MIX_LENGTH = 1021  # a prime, so that the mix does not repeat with the rows of an output


def _choose_signature(names: list[str], wanted: str | None) -> str:
    if wanted in names:
        return wanted
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None and names == ["serve", "serving_default"]:  # Keras 3 exports one function under both
        return "serving_default"

    problem = f"no signature {wanted}" if wanted else f"{len(names)} signatures"
    if names:
        raise CaseError(f"the SavedModel has {problem}; set `signature` to one of: {', '.join(names)}")
    raise CaseError(f"the SavedModel has {problem}; save it again with `signatures=`")


def _by_stored_name(variables: list[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for variable in variables:
        name = variable.name.split(":")[0]
        if name in found:
            name = f"{name}_{len(found)}"
        found[name] = variable
    return found


def _dtypes_in(function: Any) -> frozenset[str]:
    graph = function.graph.as_graph_def()
    nodes = list(graph.node)
    for inner in graph.library.function:
        nodes.extend(inner.node_def)

    numbers: set[int] = set()
    for node in nodes:
        numbers.update(attribute.type for attribute in node.attr.values() if attribute.type)
    return frozenset(tf.as_dtype(number).name for number in numbers)


class _Signature(tf.Module):  # type: ignore[misc]
    """One signature of a SavedModel, with its variables under their stored names.

    The search for variables passes over attributes that start with `_tf_`, so it finds them in `weights` alone.
    """

    def __init__(self, path: str, wanted: str | None) -> None:
        super().__init__()
        load_saved_model = getattr(tf.saved_model, "load_v2", tf.saved_model.load)
        self._tf_loaded = load_saved_model(path)
        signatures = self._tf_loaded.signatures
        self._tf_function = signatures[_choose_signature(sorted(signatures), wanted)]
        self.weights = _by_stored_name(self._tf_function.variables)
        # The ops of a loaded graph are neither run one by one nor traced, so freezing reads their dtypes here.
        self.tfmatrix_dtypes = _dtypes_in(self._tf_function)

    def specs(self) -> dict[str, Any]:
        function = self._tf_function
        if function.structured_input_signature:
            _, keywords = function.structured_input_signature
            return dict(keywords)
        return dict(zip(function._arg_keywords, function.inputs))

    def __call__(self, tensors: dict[str, Any]) -> Any:
        return self._tf_function(**tensors)


def _keras_specs(model: Any) -> dict[str, Any]:
    inputs = getattr(model, "inputs", None) or []
    if len(inputs) == 1:  # names that Keras makes up differ between versions
        return {"input": inputs[0]}
    return {spec.name.split(":")[0]: spec for spec in inputs}


def _keras_argument(model: Any, tensors: dict[str, Any]) -> Any:
    """Arrange the inputs as the model takes them."""
    ordered = [tensors[name] for name in _keras_specs(model)] or list(tensors.values())
    if len(ordered) == 1:
        return ordered[0]
    structure = getattr(model, "_inputs_struct", None) or getattr(model, "_nested_inputs", None)
    if ordered and structure is not None:
        return tf.nest.pack_sequence_as(structure, ordered)
    return tensors


def _forward(model: Any, tensors: dict[str, Any]) -> Any:
    if isinstance(model, _Signature):
        return model(tensors)
    return model(_keras_argument(model, tensors), training=False)


def _mix() -> Array:
    return scheme.signs()[:_MIX_LENGTH] * np.linspace(0.5, 1.5, _MIX_LENGTH, dtype=np.float32)


def _weighted_sums(outputs: list[Any]) -> list[Any]:
    """Sum each output in a fixed, uneven mix. The plain sum of a softmax is constant, and so has no gradient."""
    mix = tf.constant(_mix())
    sums = []
    for output in outputs:
        flat = tf.reshape(output, [-1])
        factors = tf.gather(mix, tf.range(tf.size(flat)) % _MIX_LENGTH)
        sums.append(tf.reduce_sum(flat * tf.cast(factors, flat.dtype)))
    return sums


def _gradients_on_other_backend(model: Any, tensors: dict[str, Any], weights: list[Any]) -> dict[str, Any]:
    ops = tf.keras.ops

    def float_outputs() -> list[Any]:
        return [output for output in tf.keras.tree.flatten(_forward(model, tensors)) if "float" in str(output.dtype)]

    def total() -> Any:
        sums = []
        for output in float_outputs():
            factors = ops.cast(np.resize(_mix(), tuple(output.shape)), output.dtype)
            sums.append(ops.sum(output * factors))
        return sum(sums)

    if not float_outputs():
        return {}
    return {"grads": backend.in_use().gradients(total, weights)}


def _gradients(job: Job, model: Any, tensors: dict[str, Any]) -> dict[str, Any]:
    weights = [variable for variable in model.trainable_variables if tf.as_dtype(variable.dtype).is_floating]
    if not weights:
        return {}
    if backend.name_in_use():
        return _gradients_on_other_backend(model, tensors, weights)

    try:
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(_forward(model, tensors))
            sums = _weighted_sums([output for output in outputs if output.dtype.is_floating])
        if not sums:
            return {}
        return {"grads": tape.gradient(sums, weights)}
    except LookupError as error:  # an op has no gradient
        job.note(f"only the forward pass is compared: {str(error).splitlines()[0][:200]}")
        return {}


def _loading_needs(job: Job) -> list[str]:
    """Only `Describe` tries other ways to load, since the models that they leave behind would count in an arm."""
    if isinstance(job.request.task, Describe):
        return keras_files.needs_beyond_plain_loading(job.case.entry, job.case.options)
    if job.case.facts:
        return job.case.facts.loading_needs
    return []


def load(job: Job) -> Case:
    entry = job.case.entry
    options = job.case.options

    needs = _loading_needs(job)
    if needs:
        job.note(
            f"on TensorFlow {tf.__version__}, the model loads only with {' and '.join(needs)}; "
            "code that calls a plain load_model() breaks there"
        )

    @functools.lru_cache(maxsize=None)
    def build() -> Any:
        if os.path.isdir(entry):
            return _Signature(entry, options.get("signature"))
        return keras_files.load(entry, options)

    def inputs() -> dict[str, Any]:
        model = build()
        specs = model.specs() if isinstance(model, _Signature) else _keras_specs(model)
        return model_inputs.for_specs(specs, options.get("inputs"))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def step(_model: Any, **tensors: Any) -> dict[str, Any]:
        gradients = _gradients(job, _model, tensors)
        return {"output": _forward(_model, tensors), **gradients}

    def infer(_model: Any, **tensors: Any) -> dict[str, Any]:
        return {"output": _forward(_model, tensors)}

    return Case(step=step, infer=infer, inputs=inputs, build=build, own_weights=True, loading_needs=needs)
