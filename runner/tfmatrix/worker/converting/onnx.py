"""Convert with tf2onnx, and run in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx

from ..server.failure import NotShippable
from ..shared.messages import Cause
from ..shared.scheme import Array
from .runtime import Runtime, input_name, refusal

_OPSET = 17
_OPS_OF_CONVERTER = (r"(?m)^.*?\b[Oo]p(?: type)? \[?([A-Z]\w+)",)
_OPS_OF_SESSION = (
    r"No Op registered for (\w+)",
    r"Could not find an implementation for (\w+)\(",
    r"(?:Type Error.*?|Node .*?)(?:Op|operator|Optype) \((\w+)\)",
    r"Non-zero status code returned while running (\w+) node",
)


def _output_name(place: int) -> str:
    """A tf.function sorts its outputs' names, which must not change their order."""
    return f"output_{place:06}"


def _convert(function: Any) -> bytes:
    def named(*tensors: Any) -> dict[str, Any]:
        return {_output_name(place): tensor for place, tensor in enumerate(function(*tensors))}

    try:
        model, _ = tf2onnx.convert.from_function(
            tf.function(named, autograph=False), input_signature=function.input_signature, opset=_OPSET
        )
    except Exception as error:
        raise refusal(Cause.CONVERTER, "the model does not convert to ONNX", error, _OPS_OF_CONVERTER) from error
    return model.SerializeToString()


def _refusal(deed: str, error: Exception) -> NotShippable:
    """tf2onnx ends normally even where it leaves an op of TensorFlow's in the graph."""
    is_fault_of_converter = type(error).__name__ == "InvalidGraph"
    cause = Cause.CONVERTER if is_fault_of_converter else Cause.RUNTIME
    return refusal(cause, f"the model converts, but ONNX Runtime does not {deed} it", error, _OPS_OF_SESSION)


class OnnxRuntime(Runtime):
    title = "ONNX Runtime"

    def __init__(self, function: Any) -> None:
        converted = _convert(function)
        self._output_names = [_output_name(place) for place in range(len(function.get_concrete_function().outputs))]
        try:
            self._session = onnxruntime.InferenceSession(converted, providers=["CPUExecutionProvider"])
        except Exception as error:  # its exceptions share no class
            raise _refusal("load", error) from error

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        by_name = {input_name(place): np.asarray(value) for place, value in enumerate(inputs)}
        fed = {wanted.name: by_name[wanted.name] for wanted in self._session.get_inputs()}
        try:
            return [np.asarray(value) for value in self._session.run(self._output_names, fed)]
        except Exception as error:
            raise _refusal("run", error) from error

    def listed_order(self) -> list[int]:
        return [self._output_names.index(listed.name) for listed in self._session.get_outputs()]


RUNTIME = OnnxRuntime
