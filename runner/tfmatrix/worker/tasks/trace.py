"""Write down the ops of the graphs that a step runs, with the values that go into them.

Only ops that turn numbers into numbers are written down. The others run too, such as those that read a variable or
draw random numbers, and what they give counts as an input. `diagnose/shrinking/program.py` reads the result.
"""

from __future__ import annotations

import dataclasses
import json
import keyword
import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute

from ..capture import hooks
from ..loaders.case import Case
from ..recording import arrays
from ..recording.recorder import Outputs
from ..server.job import Job
from ..shared.messages import Json, Observation, TraceOps
from ..shared.scheme import Array
from ..tf.interpreter import Interpreter, Op, Value, plain
from ..trial import Trial

_MOST_OPS = 20_000
# These only tell a GPU that a product is part of a gradient, and older versions do not know them.
_HINTS = ("grad_a", "grad_b", "grad_x", "grad_y")
_execute = execute.execute


class _Enough(BaseException):
    """Ends the step early. Like SystemExit, it passes `except Exception`."""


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


def _can_be_written(op: Op) -> bool:
    definition = op.definition
    if definition.is_stateful or not hasattr(tf.raw_ops, definition.name) or not op.output_count:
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
        if attribute.name not in implied and value != attribute.default_value:
            written.append([_parameter(attribute.name), _as_code(plain(value))])
    return written


def _run_eagerly(op: Op) -> list[Value]:
    attributes: list[Any] = []
    for name, value in op.attributes.items():
        attributes += [name, plain(value)]
    tensors = [value.tensor for value in op.inputs]
    outputs = _execute(op.definition.name, op.output_count, tensors, tuple(attributes), context.context())
    return [Value(tensor) for tensor in outputs or []]


class _Notes:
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


class _InterpretedTrial(Trial):
    def __init__(self, job: Job, task: TraceOps) -> None:
        self.notes = _Notes(job)
        self.interpreter = Interpreter(self._run_op)
        self._task = task
        self._ops_run = 0
        self._is_in_step = False
        hooks.replace(execute, "execute", self._execute)
        super().__init__(job, _one_step)

    def call(self, inputs: dict[str, Array]) -> Outputs:
        self.notes = _Notes(self.job)  # an earlier call served to make the variables
        self._is_in_step = True
        try:
            return super().call(inputs)
        finally:
            self._is_in_step = False

    def _execute(self, original: Any, op_name: Any, num_outputs: int, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        name = tf.compat.as_str(op_name)
        if not self._is_in_step or not context.context().has_function(name):
            return original(op_name, num_outputs, inputs, *args, **kwargs)

        outputs = self.interpreter.call(name, [Value(tensor) for tensor in inputs])
        self.notes.mark_as_outputs(outputs)
        return [value.tensor for value in outputs]

    def _run_op(self, op: Op) -> list[Value]:
        if not _can_be_written(op):
            self.notes.mark_as_outputs(op.inputs)
            return _run_eagerly(op)

        numbers = self.notes.add(op)
        self._ops_run += 1
        try:
            if self._ops_run == self._task.stop_at or len(self.notes.nodes) == _MOST_OPS:
                raise _Enough
            if self._task.may_crash:
                self.job.report(Observation({"died_at": self._ops_run}), provisional=True)
            outputs = _run_eagerly(op)
        except BaseException:
            self.notes.outputs += numbers
            raise

        self.notes.numbers.update(zip(outputs, numbers))
        return outputs


def _one_step(case: Case) -> Case:
    return dataclasses.replace(case, steps=1)


def run(job: Job, task: TraceOps) -> Observation:
    trial = _InterpretedTrial(job, task)
    trial.build()
    try:
        trial.run(0)
    except (Exception, _Enough):
        if not trial.notes.nodes:
            raise

    notes = trial.notes
    found = {"nodes": notes.nodes, "given": notes.given, "outputs": notes.outputs}
    return Observation({**found, "has_xla": trial.interpreter.has_met_xla})
