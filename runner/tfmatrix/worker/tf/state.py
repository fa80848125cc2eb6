"""Everything that a run can change, and how to put it back."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any, Callable

import numpy as np

from ..recording import arrays
from ..shared.scheme import Array
from . import slots
from .counters import OptimizerCounters
from .tracker import Tracker
from .variables import Inventory

_WIDEST_INTEGER_BYTES = 8


def same_bits(a: Array, b: Array) -> bool:
    """Compare two arrays of one dtype as integers, so that a NaN equals itself and 0.0 differs from -0.0."""
    if a.shape != b.shape or a.dtype.kind == "O":
        return np.array_equal(a, b)
    unsigned = f"u{min(a.dtype.itemsize, _WIDEST_INTEGER_BYTES)}"
    return np.array_equal(a.reshape(-1).view(unsigned), b.reshape(-1).view(unsigned))


def _only_number(value: Array) -> float | None:
    """Return the number that fills an array of floats, if one does."""
    if value.dtype.kind != "f" or value.size == 0:
        return None
    first = value.flat[0]
    is_filled = first == value.flat[-1] and (value == first).all()
    return float(first) if is_filled else None


class State:
    """The starting value of each variable: the fixture's where it has one, else the variable's own.

    `frozen` holds the fixture's values by name. It is None while the fixture is being made, and for a case that keeps
    its own weights.
    """

    def __init__(self, tracker: Tracker, frozen: dict[str, Array] | None) -> None:
        self.tracker = tracker
        self.frozen = frozen
        # The variables that have names, and their starting values.
        self.named: dict[str, Any] = {}
        self.start: dict[str, Array] = {}
        # The other variables, such as seed state, with their starting values. They are never nudged or compared.
        self.bookkeeping: list[tuple[Any, Array]] = []
        # The variables that the case fills with one number, and the fixture with another: each with the two.
        self.other_constants: dict[str, tuple[float, float]] = {}
        self._counters: list[OptimizerCounters] = []
        # The value that each variable had when it was first seen, by id. It is held too, so that its id is not reused.
        self._own_values: dict[int, tuple[Any, Array]] = {}

    def take_stock(self, inventory: Inventory, read: Callable[[Any], Array]) -> bool:
        """Find the starting value of every variable, and say whether their number differs from the last time."""
        count_before = self._count()

        self.named = dict(inventory.variables)
        self.start = {}
        for name, variable in self.named.items():
            frozen = self._frozen_value(name)
            if frozen is None:
                self.start[name] = self._own_value(variable, read)
            else:
                self.start[name] = frozen.astype(variable.dtype.as_numpy_dtype, copy=False)
                self._compare_constants(name, variable, read)

        named_ids = {id(variable) for variable in self.named.values()}
        bookkeeping = []
        for variable in self.tracker.alive():
            if id(variable) not in named_ids:
                bookkeeping.append((variable, self._own_value(variable, read)))
        self.bookkeeping = bookkeeping

        for optimizer in inventory.optimizers.values():
            self._watch_counters(slots.innermost(optimizer))
        return self._count() != count_before

    def unmatched(self) -> dict[str, str]:
        """Describe the variables that only this side or only the fixture has. Arms are comparable if these are equal.

        A variable that starts from its own value is described by the digest of that value.
        """
        if self.frozen is None:
            return {}

        unmatched = dict.fromkeys(self.frozen.keys() - self.named.keys(), "absent")
        for name, value in self.start.items():
            if self._frozen_value(name) is None:
                unmatched[name] = hashlib.sha256(arrays.raw(value)).hexdigest()
        return unmatched

    def differs_only_by_extras(self) -> bool:
        """Say whether one of this side and the fixture has all the variables of the other, in the same shapes."""
        frozen = (self.frozen or {}).keys()
        shared = frozen & self.named.keys()
        all_fit = all(self._frozen_value(name) is not None for name in shared)
        return all_fit and shared in (frozen, self.named.keys())

    def assignments(self, values: dict[str, Array]) -> Iterator[tuple[Any, Array]]:
        """Reset the optimizers' counters, then yield each variable with the value that it needs for a new run."""
        for counters in self._counters:
            counters.restore()
        yield from self.bookkeeping
        for name, value in values.items():
            yield self.named[name], value

    def _compare_constants(self, name: str, variable: Any, read: Callable[[Any], Array]) -> None:
        frozen = _only_number(self.start[name])
        if frozen is not None:
            own = _only_number(self._own_value(variable, read))
            if own is not None and not np.isclose(own, frozen):
                self.other_constants[name] = (own, frozen)

    def _count(self) -> int:
        return len(self.named) + len(self.bookkeeping)

    def _frozen_value(self, name: str) -> Array | None:
        """Return the fixture's value for a variable, if it has one of the right shape and dtype."""
        if self.frozen is None or name not in self.frozen:
            return None
        frozen = self.frozen[name]
        variable = self.named[name]
        if not variable.shape.is_compatible_with(frozen.shape):
            return None

        # Any integer will do for another, since the width of counters differs between versions.
        both_are_integers = variable.dtype.is_integer and frozen.dtype.kind in "iu"
        if both_are_integers or arrays.dtype_name(frozen) == variable.dtype.name:
            return frozen
        return None

    def _own_value(self, variable: Any, read: Callable[[Any], Array]) -> Array:
        """Return the value that a variable had before any step changed it."""
        if id(variable) not in self._own_values:
            value = self.tracker.first_values.pop(id(variable), None)
            if value is None:
                value = np.array(read(variable))  # a copy, since `read` may share the variable's memory
            self._own_values[id(variable)] = (variable, value)

        _, value = self._own_values[id(variable)]
        return value

    def _watch_counters(self, optimizer: Any) -> None:
        for counters in self._counters:
            if counters.optimizer is optimizer:
                return
        self._counters.append(OptimizerCounters(optimizer))
