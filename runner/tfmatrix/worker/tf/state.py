"""Everything that a run can change, and how to put it back."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Iterator
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from ..recording import arrays
from ..shared import scheme
from ..shared.scheme import Array
from . import slots
from .variables import Inventory


class VariableTracker:
    """Sees each variable as it is made. A creator scope would not survive Keras's clear_session()."""

    def __init__(self) -> None:
        self.references: list[Any] = []
        self.first_values: dict[int, Array] = {}
        self.remember_values = False
        construct = ResourceVariable.__init__

        def watched(variable: Any, *args: Any, **kwargs: Any) -> None:
            construct(variable, *args, **kwargs)
            self.references.append(weakref.ref(variable))
            self.first_values.pop(id(variable), None)
            if self.remember_values and not variable._in_graph_mode:
                with tf.init_scope():
                    self.first_values[id(variable)] = arrays.as_array(variable)

        ResourceVariable.__init__ = watched

    def alive(self) -> list[Any]:
        return [variable for variable in (reference() for reference in self.references) if variable is not None]


def same_bits(a: Array, b: Array) -> bool:
    if a.shape != b.shape or a.dtype.kind == "O":
        return np.array_equal(a, b)
    word = f"u{min(a.dtype.itemsize, 8)}"
    return np.array_equal(a.reshape(-1).view(word), b.reshape(-1).view(word))


class State:
    """The starting value of each variable: the fixture's where it has one, else the variable's own."""

    def __init__(self, tracker: VariableTracker, frozen: dict[str, Array] | None) -> None:
        self.tracker, self.frozen = tracker, frozen
        self.named: dict[str, Any] = {}
        self.start: dict[str, Array] = {}
        self.bookkeeping: list[tuple[Any, Array]] = []
        self.counters: list[tuple[Any, dict[str, int]]] = []
        self._own: dict[int, tuple[Any, Array]] = {}

    def take_stock(self, inventory: Inventory, read: Callable[[Any], Array]) -> bool:
        """Returns whether there are variables that the last stock did not have."""
        count = len(self.named) + len(self.bookkeeping)

        def own_value(variable: Any) -> Array:
            if id(variable) not in self._own:
                first = self.tracker.first_values.pop(id(variable), None)
                self._own[id(variable)] = variable, np.array(read(variable)) if first is None else first
            return self._own[id(variable)][1]

        self.named, self.start = dict(inventory.variables), {}
        for name, variable in self.named.items():
            self.start[name] = self._frozen_value(name) if self._matches(name) else own_value(variable)
        named = set(map(id, self.named.values()))
        self.bookkeeping = [(v, own_value(v)) for v in self.tracker.alive() if id(v) not in named]
        for optimizer in map(slots.innermost, inventory.optimizers.values()):
            self._watch_counters(optimizer)
        return len(self.named) + len(self.bookkeeping) != count

    def _frozen_value(self, name: str) -> Array:
        return (self.frozen or {})[name].astype(self.named[name].dtype.as_numpy_dtype, copy=False)

    def _matches(self, name: str) -> bool:
        frozen, variable = (self.frozen or {}).get(name), self.named[name]
        if frozen is None or not variable.shape.is_compatible_with(frozen.shape):
            return False
        counts = variable.dtype.is_integer and frozen.dtype.kind in "iu"  # their width differs between versions
        return counts or arrays.dtype_name(frozen) == variable.dtype.name

    def _watch_counters(self, optimizer: Any) -> None:
        """Keras 2's Nadam counts in a plain attribute, which it makes when it is built."""
        if any(optimizer is known for known, _ in self.counters):
            return
        counters: dict[str, int] = {}
        self.counters.append((optimizer, counters))

        def remember() -> None:
            for key, value in vars(optimizer).items():
                if key.endswith("_counter") and type(value) is int:
                    counters.setdefault(key, value)

        remember()
        if hasattr(optimizer, "_index_dict") or not hasattr(optimizer, "_build_index_dict"):
            return
        build = optimizer.build

        def build_and_remember(*args: Any, **kwargs: Any) -> None:
            build(*args, **kwargs)
            remember()

        vars(optimizer)["build"] = build_and_remember

    def unmatched(self) -> dict[str, str]:
        """The variables that only this side or only the fixture has. Arms are comparable if these are equal."""
        if self.frozen is None:
            return {}
        own = {name: value for name, value in self.start.items() if not self._matches(name)}
        found = {name: hashlib.sha256(arrays.raw(value)).hexdigest() for name, value in own.items()}
        return {**dict.fromkeys(self.frozen.keys() - self.named.keys(), "absent"), **found}

    def nudged(self, number: int, units: int) -> dict[str, Array]:
        return {name: scheme.nudge(value, number, units) for name, value in self.start.items()}

    def assignments(self, values: dict[str, Array]) -> Iterator[tuple[Any, Array]]:
        for optimizer, counters in self.counters:
            vars(optimizer).update(counters)
        yield from self.bookkeeping
        yield from ((self.named[name], value) for name, value in values.items())
