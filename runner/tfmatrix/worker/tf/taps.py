"""Reach inside a step as it runs or is traced, for each layer's output."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..shared import names
from . import layer_calls
from .decisions import is_float

# Grappler and XLA merge an op whose type begins like this into the next one, unless its output is read.
_MERGEABLE_OPS = (
    "Add",
    "BiasAdd",
    "Sub",
    "Mul",
    "RealDiv",
    "MatMul",
    "BatchMatMul",
    "Conv",
    "Depthwise",
    "FusedBatchNorm",
    "Pad",
    "Reshape",
    "Squeeze",
    "Transpose",
    "Cast",
    "Identity",
)

# Stands for the step's graph before the first step. No graph is this, so nothing is tapped until then.
_NO_STEP_YET = object()


def _current_graph() -> Any:
    """Return the graph that ops are being added to, or None if they run eagerly."""
    if tf.executing_eagerly():
        return None
    return tf.compat.v1.get_default_graph()


def _first_float(nested: Any) -> Any:
    for value in tf.nest.flatten(nested):
        if is_float(value):
            return value
    return None


class Taps:
    """Collects the layers' outputs of a step, by site.

    A site is named `layer#count`, which is the same in every mode and version that makes the same calls.

    What happens in an inner graph, such as a loop's body, cannot be returned from the step, and is passed over. With
    `sparing`, so are the outputs that a rewrite might merge away.
    """

    def __init__(self, sparing: bool) -> None:
        self._sparing = sparing
        self.outputs: dict[str, Any] = {}
        self._layer_names_by_id: dict[int, str] = {}
        self._output_counts: collections.Counter[str] = collections.Counter()
        self._step_graph: Any = _NO_STEP_YET

        self._intercept_layers()

    def begin(self, layers: Mapping[str, Any]) -> None:
        """Start afresh, from inside the step."""
        # Layers that the first call makes would get names in an eager arm's second call, and none in a trace.
        if not self._layer_names_by_id:
            self._layer_names_by_id = {id(layer): name for name, layer in layers.items()}

        self.outputs = {}
        self._output_counts.clear()
        self._step_graph = _current_graph()

    def _is_in_step_graph(self) -> bool:
        return _current_graph() is self._step_graph

    def _intercept_layers(self) -> None:
        def call(original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
            name = self._layer_names_by_id.get(id(layer))
            if not name or not self._is_in_step_graph():
                return original(layer, *args, **kwargs)

            output = original(layer, *args, **kwargs)
            if not isinstance(layer, tf.keras.Model):  # a model only passes on what its layers gave
                self._note_output(name, output)
            return output

        layer_calls.intercept(call)

    def _note_output(self, layer_name: str, output: Any) -> None:
        tensor = _first_float(output)
        if tensor is None:
            return

        # A call that is passed over counts too, so that later calls have the same sites in every mode.
        self._output_counts[layer_name] += 1
        site = names.of_call(layer_name, self._output_counts[layer_name])

        is_traced = self._step_graph is not None
        if self._sparing and is_traced and tensor.op.type.startswith(_MERGEABLE_OPS):
            return
        self.outputs[site] = tensor
