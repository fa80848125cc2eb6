"""Write ops down, with the values that go into them. `diagnose/shrinking/program.py` reads the result.

Only ops that turn numbers into numbers can be written down. What any other gives counts as an input.
"""

from __future__ import annotations

import dataclasses
import json
import keyword
import math
from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.job import Job
from ..shared.messages import Json
from ..tf.interpreter import Op, Value, plain

# These only tell a GPU that a product is part of a gradient, and older versions do not know them.
_HINTS = ("grad_a", "grad_b", "grad_x", "grad_y")
# These have no effect but to raise. Their `message` is the user's text, so it is replaced.
_CHECKS = ("CheckNumerics", "CheckNumericsV2")


def _is_number(dtype: Any) -> bool:
    is_numeric = dtype.is_floating or dtype.is_integer or dtype.is_complex or dtype.is_bool
    return is_numeric and not dtype.name.startswith(("float8", "float4", "int4", "uint4", "int2", "uint2"))


def _output_dtypes(op: Op) -> list[Any]:
    dtypes = []
    for argument in op.definition.output_arg:
        if argument.type_list_attr:
            dtypes += plain(op.attributes[argument.type_list_attr])
        else:
            dtype = op.attributes[argument.type_attr].type if argument.type_attr else argument.type
            dtypes += [tf.as_dtype(dtype)] * op.count_of(argument)
    return dtypes


def _is_list(argument: Any) -> bool:
    return bool(argument.number_attr or argument.type_list_attr)


def can_be_written(op: Op) -> bool:
    definition = op.definition
    has_effect = definition.is_stateful and definition.name not in _CHECKS
    if has_effect or not hasattr(tf.raw_ops, definition.name) or not op.output_count:
        return False
    if any("func" in attribute.type or "tensor" in attribute.type for attribute in definition.attr):
        return False
    if len(definition.output_arg) > 1 and any(map(_is_list, definition.output_arg)):
        return False
    return all(map(_is_number, [value.tensor.dtype for value in op.inputs] + _output_dtypes(op)))


def _as_code(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_code, value))}]"
    if isinstance(value, tf.DType):
        return f"tf.{value.name}"
    if isinstance(value, bytes):
        return json.dumps(value.decode())
    if isinstance(value, float):
        return str(np.float32(value)) if math.isfinite(value) else f'float("{value}")'
    return repr(value)


def _parameter(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _attributes_to_write(op: Op) -> list[list[str]]:
    """Leave out those that have their default, and those that follow from the inputs."""
    implied = set(_HINTS)
    for argument in op.definition.input_arg:
        implied.update([argument.type_attr, argument.number_attr, argument.type_list_attr])

    written = []
    for attribute in op.definition.attr:
        value = op.attributes[attribute.name]
        if attribute.name == "message":
            written.append(["message", '"check"'])
        elif attribute.name not in implied and value != attribute.default_value:
            written.append([_parameter(attribute.name), _as_code(plain(value))])
    return written


class Notes:
    """The ops so far. Each tensor has a number."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.nodes: list[Json] = []
        self.given: list[Json] = []  # the tensors that no node makes
        self.outputs: list[int] = []
        self.numbers: dict[Value, int] = {}
        self._count = 0

    def _new_number(self) -> int:
        self._count += 1
        return self._count

    def _number_of_input(self, value: Value) -> int:
        if value not in self.numbers:
            self.numbers[value] = self._new_number()
            stored = dataclasses.asdict(arrays.save(self._job, arrays.as_array(value.tensor)))
            self.given.append({"number": self.numbers[value], "stored": stored, "is_constant": value.is_constant})
        return self.numbers[value]

    def add(self, op: Op) -> list[int]:
        """Write an op down before it runs, since it may fail. Returns the numbers of its outputs."""
        inputs = iter(op.inputs)
        arguments = []
        for argument in op.definition.input_arg:
            numbers = [self._number_of_input(next(inputs)) for _ in range(op.count_of(argument))]
            arguments.append([_parameter(argument.name), numbers, _is_list(argument)])

        outputs = [self._new_number() for _ in range(op.output_count)]
        self.nodes.append(
            {
                "op": op.definition.name,
                "arguments": arguments,
                "attributes": _attributes_to_write(op),
                "outputs": outputs,
                "returns_several": len(outputs) > 1 or _is_list(op.definition.output_arg[0]),
            }
        )
        return outputs

    def mark_as_outputs(self, values: list[Value]) -> None:
        self.outputs += [self.numbers[value] for value in values if value in self.numbers]

    def mark_unread_as_outputs(self) -> None:
        read = {number for node in self.nodes for _, numbers, _ in node["arguments"] for number in numbers}
        self.outputs += [number for node in self.nodes for number in node["outputs"] if number not in read]
