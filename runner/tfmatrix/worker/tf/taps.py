"""Reach inside a step as it runs or is traced: each layer's output, and each decision."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import Any, Callable

import tensorflow as tf

from . import decisions
from .decisions import Choice

# The ops that Grappler and XLA merge into the next one, unless their output is read.
_MERGED = ("Add", "BiasAdd", "Sub", "Mul", "RealDiv", "MatMul", "BatchMatMul", "Conv", "Depthwise", "FusedBatchNorm",
           "Pad", "Reshape", "Squeeze", "Transpose", "Cast", "Identity")  # fmt: skip


def _place() -> Any:
    return None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()


def _is_float(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype.is_floating


class Taps:
    """A site is named `layer#count`, which is the same in every mode and version that makes the same calls.

    What happens in an inner graph, such as a loop's body, cannot be returned from the step, and is passed over. With
    `sparing`, so are the outputs that a rewrite might merge away.
    """

    def __init__(self, sparing: bool) -> None:
        self._sparing = sparing
        self.outputs: dict[str, Any] = {}
        self.choices: dict[str, Choice] = {}
        self._pins: Mapping[str, Any] = {}
        self._names: dict[int, str] = {}
        self._within: list[str] = []
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._graph: Any = self  # no graph is this, so nothing is tapped before the first step
        decisions.intercept(self._decide)
        self._intercept_layers()

    def begin(self, layers: Mapping[str, Any], pins: Mapping[str, Any]) -> None:
        # Layers that the first call makes would get names in an eager arm's second call, and none in a trace.
        self._names = self._names or {id(layer): name for name, layer in layers.items()}
        self.outputs, self.choices, self._pins, self._within, self._graph = {}, {}, pins, [], _place()
        self._counts.clear()

    def _site(self, kind: str, layer: str) -> str:
        self._counts[kind, layer] += 1
        return f"{layer}#{self._counts[kind, layer]}"

    def _decide(self, x: Any, output: Any, describe: Callable[[], Choice | None]) -> Any:
        if _place() is not self._graph or not _is_float(x) or not x.shape.is_fully_defined():
            return output
        choice = describe()
        if choice is None:
            return output
        site = self._site("choice", self._within[-1] if self._within else "")
        self.choices[site] = choice
        return choice.pinned(output, self._pins[site]) if site in self._pins else output

    def _intercept_layers(self) -> None:
        original = tf.keras.layers.Layer.__call__

        @functools.wraps(original)  # with Keras's module name, AutoGraph treats it as it did the original
        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            name = self._names.get(id(layer))
            if not name or _place() is not self._graph:
                return original(layer, *args, **kwargs)
            self._within.append(name)
            try:
                output = original(layer, *args, **kwargs)
                if type(layer).__name__.startswith("GlobalMaxPool") and args:
                    output = self._decide(args[0], output, lambda: decisions.global_pool(layer, args[0], output))
            finally:
                self._within.pop()
            first = next(filter(_is_float, tf.nest.flatten(output)), None)
            if first is not None and not isinstance(layer, tf.keras.Model):
                site = self._site("output", name)
                if not (self._sparing and self._graph and first.op.type.startswith(_MERGED)):
                    self.outputs[site] = first
            return output

        tf.keras.layers.Layer.__call__ = call
