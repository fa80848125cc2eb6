"""Work out the moving variances that Keras 2 would have stored, from those of Keras 3. That needs no further run.

Both store `momentum * before + (1 - momentum) * variance`. For the variance of n values in images or volumes, Keras 2
divides by n - 1, and Keras 3 by n.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ..shared.scheme import Array
from .keras_2_ways import intercept
from .wrappers import unwrap

# Keras 2 has a fused kernel for inputs of these ranks, and only that kernel divides by n - 1.
_FUSED_RANKS = (4, 5)


@dataclass
class _Updates:
    """Those of one layer, in one eager run or in one trace."""

    layer: Any
    graph: Any  # None in an eager run
    run: int
    sizes: list[int | None] = field(default_factory=list)  # each update's n, if the shape tells it


class MovingVariances:
    """Watches every batch normalisation once `watch` is called.

    `batch_size` stands in where a trace leaves that open. If it is wrong, the two versions simply do not match.
    """

    def __init__(self, batch_size: int | None) -> None:
        self._batch_size = batch_size
        self._run = 0
        self._latest: dict[int, _Updates] = {}  # by the id of the variable

    def watch(self) -> None:
        intercept(tf.keras.layers.BatchNormalization, "_moments", self._moments)

    def begin_run(self) -> None:
        self._run += 1

    def _moments(self, original: Callable[..., Any], layer: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras 3 calls this once for each update."""
        if inputs.shape.rank in _FUSED_RANKS:
            graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
            key = id(unwrap(layer.moving_variance))
            updates = self._latest.get(key)
            if updates is None or updates.graph is not graph or updates.run != self._run:
                updates = self._latest[key] = _Updates(layer, graph, self._run)
            updates.sizes.append(self._values_per_channel(inputs, layer.axis))
        return original(layer, inputs, *args, **kwargs)

    def _values_per_channel(self, inputs: Any, axis: int) -> int | None:
        sizes = inputs.shape.as_list()
        sizes[0] = sizes[0] or self._batch_size
        del sizes[axis]
        if None in sizes:
            return None
        return int(np.prod(sizes))

    def is_updated(self, variable: Any) -> bool:
        return id(variable) in self._latest

    def as_in_keras_2(self, variable: Any, before: Array, after: Array, steps: int) -> Array:
        """Correct a variable's value after some steps. It stays as it is unless all its updates had one known n."""
        updates = self._latest[id(variable)]
        size, *other_sizes = set(updates.sizes)
        if other_sizes or size is None or size < 2:
            return after

        count = len(updates.sizes)
        if updates.graph is not None:  # each step ran the one trace
            count *= steps
        from_batches = after - updates.layer.momentum**count * before.astype(np.float64)
        return (after + from_batches / (size - 1)).astype(after.dtype)
