"""Hold a step's ReLU and max-pool decisions to given ones, or learn them from a run.

A site is one kind of decision in one layer. Its pins are one flat array, which its calls use up in turn. That happens
as the step runs and not as it is traced, so it works in any graph, loop or number of steps, and with any shapes.
"""

from __future__ import annotations

import collections
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from ..shared.scheme import Array
from . import layer_calls
from .decisions import FREE, Interception


class Site(NamedTuple):
    kind: str
    layer: str  # empty for the step's own code


class Count(NamedTuple):
    """What a site did in one run."""

    decisions: int
    flipped: int  # those that differed from their pins


class _Cell:
    """A variable that the case cannot find, and that is neither restored nor nudged with those of the case."""

    def __init__(self, value: Any) -> None:
        first = tf.convert_to_tensor(value)
        self._dtype = first.dtype
        self._handle = tf.raw_ops.VarHandleOp(dtype=first.dtype, shape=first.shape, shared_name=uuid.uuid4().hex)
        self.write(first)

    def read(self) -> Any:
        return tf.raw_ops.ReadVariableOp(resource=self._handle, dtype=self._dtype)

    def write(self, value: Any) -> None:
        tf.raw_ops.AssignVariableOp(resource=self._handle, value=tf.convert_to_tensor(value, self._dtype))


class _CompiledSite:
    """A site's pins and counts in variables, for code that XLA compiles and that so cannot call Python."""

    def __init__(self, pins: Array) -> None:
        self._pins = _Cell(pins)
        self._holds = _Cell(False)
        self._used = _Cell(0)
        self._flipped = _Cell(0)

    def begin(self, holds: bool) -> None:
        self._holds.write(holds)
        self._used.write(0)
        self._flipped.write(0)

    def overrule(self, taken: Any) -> Any:
        start = tf.reshape(self._used.read(), [])
        size = tf.size(taken)
        wanted = tf.reshape(tf.slice(self._pins.read(), [start], [size]), tf.shape(taken))
        differs = tf.not_equal(taken, wanted)

        self._used.write(start + size)
        self._flipped.write(self._flipped.read() + tf.reduce_sum(tf.cast(differs, tf.int32)))
        return tf.where(differs & self._holds.read(), wanted, tf.constant(FREE, wanted.dtype))

    def count(self) -> Count:
        return Count(int(self._used.read()), int(self._flipped.read()))


def _is_being_compiled() -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


class Pins:
    """Make it before the case is imported. Without `given` pins, the first run that ends supplies them."""

    def __init__(self, given: dict[Site, Array] | None) -> None:
        self.values = given  # in the order in which the sites first ran
        self._layer_names_by_id: dict[int, str] | None = None
        self._running_layers: list[Any] = []  # the innermost is last
        self._compiled: dict[Site, _CompiledSite] = {}

        # These are about the present run.
        self._is_running = False
        self._holds = False
        self._seen: dict[Site, list[Array]] = {}
        self._used: collections.Counter[Site] = collections.Counter()
        self._flipped: collections.Counter[Site] = collections.Counter()

        self.interception = Interception(self._overrule)
        self._intercept_layers()

    def begin(self, layers: Mapping[str, Any], holds: bool) -> None:
        """Start a run. Unless the pins hold, its decisions are only counted."""
        # Layers that the first call makes would get names in an eager arm's second call, and none in a trace.
        if self._layer_names_by_id is None:
            self._layer_names_by_id = {id(layer): name for name, layer in layers.items()}

        self._is_running = True
        self._holds = holds
        self._seen = {}
        self._used.clear()
        self._flipped.clear()
        for compiled in self._compiled.values():
            compiled.begin(holds)

    def end(self) -> dict[Site, Count]:
        """End a run, and say what each site that ran did in it."""
        self._is_running = False
        if self.values is None:
            self.values = {site: np.concatenate(parts) for site, parts in self._seen.items()}

        counts = {site: Count(used, self._flipped[site]) for site, used in self._used.items()}
        # A site that ran both compiled and not has used the same pins twice, and neither count is that of its pins.
        for site, compiled in self._compiled.items():
            counts.setdefault(site, compiled.count())
        return counts

    def _site(self, kind: str, layers: Sequence[Any]) -> Site:
        names = self._layer_names_by_id or {}
        for layer in reversed(layers):
            if names.get(id(layer)):
                return Site(kind, names[id(layer)])
        return Site(kind, "")

    def _overrule(self, kind: str, taken: Any) -> Any:
        layers = tuple(self._running_layers)
        if tf.executing_eagerly():
            wanted = self._exchange(kind, layers, taken.numpy())
            return None if wanted is None else tf.constant(wanted)
        if _is_being_compiled():
            return self._overrule_compiled(self._site(kind, layers), taken)

        def exchange(branches: Array) -> Array:
            wanted = self._exchange(kind, layers, branches)
            return np.full_like(branches, FREE) if wanted is None else wanted

        overruled = tf.numpy_function(exchange, [taken], taken.dtype)
        overruled.set_shape(taken.shape)
        return overruled

    def _overrule_compiled(self, site: Site, taken: Any) -> Any:
        if self.values is None or site not in self.values:
            self.interception.has_missed_some = True
            return None
        if site not in self._compiled:
            with tf.init_scope():
                self._compiled[site] = _CompiledSite(self.values[site])
                self._compiled[site].begin(self._holds)
        return self._compiled[site].overrule(taken)

    def _exchange(self, kind: str, layers: Sequence[Any], taken: Array) -> Array | None:
        """Count the branches that one call took, and return those that it must take. None leaves them all free."""
        if not self._is_running:
            return None
        site = self._site(kind, layers)
        start = self._used[site]
        self._used[site] += taken.size

        if self.values is None:
            self._seen.setdefault(site, []).append(taken.flatten())
            return None

        wanted = self.values.get(site, np.zeros(0))[start : start + taken.size]
        if wanted.size != taken.size:  # the count will show that the pins do not fit
            return None
        places = np.flatnonzero(wanted != taken.reshape(-1))
        self._flipped[site] += places.size
        if not self._holds or not places.size:
            return None

        overruled = np.full(taken.shape, FREE, taken.dtype)
        np.put(overruled, places, wanted[places])
        return overruled

    def _intercept_layers(self) -> None:
        def call(original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
            self._running_layers.append(layer)
            try:
                output = original(layer, *args, **kwargs)
                is_making_model = hasattr(output, "_keras_history")  # Keras would then keep our ops as layers
                if type(layer).__name__.startswith("GlobalMaxPool") and args and not is_making_model:
                    return self.interception.global_pool(layer, args[0], output)
                return output
            finally:
                self._running_layers.pop()

        layer_calls.intercept(call)
