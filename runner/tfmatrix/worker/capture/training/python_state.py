"""Put back the plain Python objects that a step changes in place, so that each run starts like the first."""

from __future__ import annotations

import collections
import contextlib
import copy
import random
from collections.abc import Iterable
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ...tf.own_code import has_own_class
from ...tf.wrappers import is_variable
from .data import MOST_ITEMS

_Restore = Callable[[], None]

_SEQUENCES = (list, collections.deque)
_DICTS = (dict, collections.OrderedDict, collections.defaultdict)


def _items(container: Any) -> list[Any]:
    return list(container.values() if type(container) in _DICTS else container)


def _holds_weights(container: Any) -> bool:
    """A step may fill a container with layers or variables the first time. Emptying it would have it make new ones."""
    if len(container) > MOST_ITEMS:
        return False
    leaves = tf.nest.flatten(_items(container)[-1:])
    return any(is_variable(leaf) or isinstance(leaf, (tf.Module, tf.keras.layers.Layer)) for leaf in leaves)


def _remember_container(container: Any) -> _Restore:
    contents = copy.copy(container)
    refill = container.extend if type(container) in _SEQUENCES else container.update

    def restore() -> None:
        if not _holds_weights(container):
            container.clear()
            refill(contents)

    return restore


def _remember_generator(generator: Any) -> _Restore:
    if isinstance(generator, random.Random):
        python_state = generator.getstate()
        return lambda: generator.setstate(python_state)
    if isinstance(generator, np.random.RandomState):
        numpy_state = generator.get_state()
        return lambda: generator.set_state(numpy_state)
    state = generator.bit_generator.state
    return lambda: setattr(generator.bit_generator, "state", state)


def _is_foreign_environment(value: Any) -> bool:
    """A library's simulator, as in reinforcement learning. The state of the script's own is found through its code."""
    has_methods = all(hasattr(type(value), name) for name in ("step", "reset"))
    return has_methods and hasattr(value, "__dict__") and not has_own_class(value)


def _remember_attributes(holder: Any) -> _Restore:
    attributes = copy.deepcopy(vars(holder))
    return lambda: vars(holder).update(copy.deepcopy(attributes))


class PythonState:
    def __init__(self, values: Iterable[Any]) -> None:
        self._restores: list[_Restore] = []
        self._seen: set[int] = set()
        for value in values:
            self._remember(value)

    def _remember(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))

        is_container = type(value) in (*_SEQUENCES, *_DICTS, set)
        if is_container:
            self._restores.append(_remember_container(value))
        elif type(value) in (random.Random, np.random.RandomState, np.random.Generator):
            self._restores.append(_remember_generator(value))
        elif _is_foreign_environment(value):
            with contextlib.suppress(Exception):  # one that cannot be copied goes on, and its rows are `unstable`
                self._restores.append(_remember_attributes(value))

        if (is_container or type(value) is tuple) and len(value) <= MOST_ITEMS:
            for item in _items(value):
                self._remember(item)

    def restore(self) -> None:
        for restore in self._restores:
            restore()
