"""Convert with TensorFlow's own converter, and run in LiteRT."""

from __future__ import annotations

import gc
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from ..server.failure import NotShippable
from ..shared.messages import Cause
from ..shared.scheme import Array
from .runtime import Runtime, input_name, refusal

_OPS_OF_CONVERTER = (r"'tfl?\.(\w+)' op",)
_OPS_OF_INTERPRETER = (
    r"(?m)^.*Node number \d+ \((\w+)\)",
    r"Encountered unresolved custom op: (\w+)",
    r"Didn't find op for builtin opcode '(\w+)'",
)


def _tables_of(traced: Any) -> list[Any]:
    """Find the objects behind the resources that a graph uses and that are no variables. Nothing else leads to them."""
    handles = {id(tensor) for tensor in traced.captured_inputs if tensor.dtype == tf.resource}
    handles -= {id(variable.handle) for variable in traced.variables}
    if not handles:
        return []
    resources = [
        item for item in gc.get_objects() if issubclass(type(item), tf.saved_model.experimental.TrackableResource)
    ]
    return [resource for resource in resources if id(resource.resource_handle) in handles]


def _convert(function: Any) -> bytes:
    """Go by way of a SavedModel, as `from_keras_model` does. That gives the outputs names, and freezes the weights."""
    traced = function.get_concrete_function()
    holder = tf.Module()
    holder.weights = list(traced.variables)
    holder.tables = _tables_of(traced)

    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(holder, folder, signatures=traced)
        try:
            return tf.lite.TFLiteConverter.from_saved_model(folder).convert()
        except Exception as error:
            raise refusal(Cause.CONVERTER, "the model does not convert to LiteRT", error, _OPS_OF_CONVERTER) from error


def _refusal(deed: str, error: Exception) -> NotShippable:
    return refusal(Cause.RUNTIME, f"the model converts, but LiteRT does not {deed} it", error, _OPS_OF_INTERPRETER)


class LiteRT(Runtime):
    title = "LiteRT"

    def __init__(self, function: Any) -> None:
        converted = _convert(function)
        try:
            self._interpreter = Interpreter(model_content=converted)
            self._interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise _refusal("load", error) from error

        signature = self._interpreter.get_signature_runner()
        self._input_tensors = {name: found["index"] for name, found in signature.get_input_details().items()}
        by_name = signature.get_output_details()
        self._output_tensors = [by_name[f"output_{place}"]["index"] for place in range(len(by_name))]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The signature's own runner allocates anew on each call, which would hide the state that invoke() keeps."""
        try:
            for place, value in enumerate(inputs):
                if input_name(place) in self._input_tensors:
                    self._interpreter.set_tensor(self._input_tensors[input_name(place)], np.asarray(value))
            self._interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            raise _refusal("run", error) from error
        return [np.asarray(self._interpreter.get_tensor(index)) for index in self._output_tensors]

    def listed_order(self) -> list[int]:
        listed = [found["index"] for found in self._interpreter.get_output_details()]
        return sorted(range(len(self._output_tensors)), key=lambda place: listed.index(self._output_tensors[place]))


RUNTIME = LiteRT
