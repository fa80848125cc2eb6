"""Find what a step reads besides its arguments, by following the names in the script's own code."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterator
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ...tf.own_code import has_own_class, is_own_file
from . import data
from .data import Place
from .openings import Function
from .step import Step

# The methods that Keras and Python call without the script naming them.
_IMPLIED_NAMES = ("__call__", "call", "train_step", "compute_loss", "update_state", "update_step")
# Where a wrapper or one of Keras's objects keeps the script's code.
_WRAPPING_ATTRIBUTES = ("__wrapped__", "loss", "fn", "function", "activation")
_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _is_own_holder(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return is_own_file(vars(value).get("__file__"))
    return hasattr(value, "__dict__") and (has_own_class(value) or isinstance(value, types.SimpleNamespace))


class Reach:
    """`objects` has all that the step's code names, `metrics` the metrics, and `places` what must be put back."""

    def __init__(self, step: Step) -> None:
        self.objects: dict[str, Any] = {}
        self.metrics: dict[str, Any] = {}
        self._found: dict[Any, Place] = {}  # by the holder's id and the name in it
        self._visited: dict[int, Any] = {}  # by id; they are held, so that no id is reused
        self._holders: list[Any] = []
        self._names = set(_IMPLIED_NAMES)
        self._assigned: set[str] = set()

        for name, value in step.given.items():
            self._visit_all(name, value)
        self._visit(step.code)
        self._follow_attributes()

    @property
    def values(self) -> list[Any]:
        return [place.value for place in self._found.values()]

    @property
    def places(self) -> list[Place]:
        """Those that hold data, and the counters and sums that the step's code assigns to."""
        places = {}
        for place in self._found.values():
            is_number = type(place.value) in (int, float) or isinstance(place.value, np.number)
            is_counter = is_number and place.name in self._assigned
            if is_counter or data.holds_data(place.value):
                name = place.name
                while name in places:
                    name += "_"
                places[name] = Place(name, place.value, place.write)
        return list(places.values())

    def _follow_attributes(self) -> None:
        """Any name in the code may be an attribute of any object. Each method that is found brings more names."""
        count = None
        while count != (len(self._visited), len(self._names)):
            count = (len(self._visited), len(self._names))
            for holder in list(self._holders):
                for name in sorted(self._names):
                    self._follow_attribute(holder, name)

    def _follow_attribute(self, holder: Any, name: str) -> None:
        if name in vars(holder):
            self._read(vars(holder), name)
        for holder_class in type(holder).__mro__:
            member = vars(holder_class).get(name)
            self._visit(member.fget if isinstance(member, property) else member)

    def _read(self, names: dict[str, Any], name: str) -> None:
        self._add_place((id(names), name), name, names[name], functools.partial(names.__setitem__, name))

    def _add_place(self, key: Any, name: str, value: Any, write: Callable[[Any], None]) -> None:
        if key not in self._found:
            self._found[key] = Place(name, value, write)
            self._visit_all(name, value)

    def _visit_all(self, name: str, value: Any) -> None:
        self.objects.setdefault(name, value)
        for path, leaf in data.leaves(value, name):
            if isinstance(leaf, tf.keras.metrics.Metric) and id(leaf) not in self._visited:
                self.metrics.setdefault(path, leaf)
            self._visit(leaf)

    def _visit(self, value: Any) -> None:
        if value is None or id(value) in self._visited:
            return
        self._visited[id(value)] = value

        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, (types.MethodType, staticmethod, classmethod)):
            self._visit(value.__func__)
            self._visit_all("self", getattr(value, "__self__", None))
        elif isinstance(value, functools.partial):
            self._visit_all("arguments", [value.func, value.args, value.keywords])
        elif isinstance(value, Function):
            self._visit(value.python_function)
        elif isinstance(value, (list, tuple, dict)):  # one of Keras's tracked containers
            self._visit_items(value)
        else:
            self._visit_object(value)

    def _visit_items(self, container: Any) -> None:
        if len(container) > data.MOST_ITEMS:
            return
        for item in container.values() if isinstance(container, dict) else container:
            self._visit(item)

    def _visit_object(self, value: Any) -> None:
        if _is_own_holder(value):
            self._holders.append(value)
        if isinstance(value, tf.keras.layers.Layer):
            for layer in value._flatten_layers():
                self._visit(layer)
        if not isinstance(value, types.ModuleType):
            self._visit_wrapped(value)

    def _visit_wrapped(self, value: Any) -> None:
        for attribute in _WRAPPING_ATTRIBUTES:
            self._visit(getattr(value, "__dict__", {}).get(attribute))

    def _visit_function(self, function: types.FunctionType) -> None:
        self._visit_wrapped(function)
        if not is_own_file(function.__code__.co_filename):
            return

        for code in _codes(function.__code__):
            for instruction in dis.get_instructions(code):
                self._follow_instruction(instruction, function.__globals__)

        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            try:
                value = cell.cell_contents
            except ValueError:  # it is assigned only after the step
                continue
            self._add_place(id(cell), name, value, functools.partial(setattr, cell, "cell_contents"))

    def _follow_instruction(self, instruction: dis.Instruction, script_globals: dict[str, Any]) -> None:
        name = instruction.argval
        if instruction.opname in _STORES:
            self._assigned.add(name)
        if instruction.opname == "LOAD_GLOBAL":
            if name in script_globals:
                self._read(script_globals, name)
        elif instruction.opname.startswith("LOAD_") and instruction.opcode in dis.hasname:
            self._names.add(name)
