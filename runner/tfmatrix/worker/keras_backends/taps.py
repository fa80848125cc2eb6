"""Collect each layer's output as a step runs on another back end. The sites are those of `tf/taps.py`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..shared import names
from ..shared.scheme import Array
from ..tf import layer_calls
from . import backend


def _is_float(value: Any) -> bool:
    return tf.keras.ops.is_tensor(value) and "float" in str(value.dtype)


class BackendTaps:
    def __init__(self) -> None:
        self.outputs: dict[str, Array] = {}
        self._layer_names_by_id: dict[int, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        layer_calls.intercept(self._call)

    def begin(self, layers: Mapping[str, Any]) -> None:
        self._layer_names_by_id = {id(layer): name for name, layer in layers.items()}
        self.outputs = {}
        self._counts.clear()

    def _call(self, original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
        output = original(layer, *args, **kwargs)
        name = self._layer_names_by_id.get(id(layer))
        floats = list(filter(_is_float, tf.keras.tree.flatten(output)))
        if name and floats and not isinstance(layer, tf.keras.Model):
            backend.in_use().observe(floats[0], functools.partial(self._receive, name))
        return output

    def _receive(self, layer_name: str, value: Array) -> None:
        self._counts[layer_name] += 1
        self.outputs[names.of_call(layer_name, self._counts[layer_name])] = value
