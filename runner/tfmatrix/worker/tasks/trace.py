"""Follow a step op by op, and write its ops down: those of its graphs, or in eager mode those that it runs."""

from __future__ import annotations

import dataclasses
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core, execute
from tensorflow.python.framework import op_def_library, op_def_registry

from ..capture import hooks
from ..loaders.case import Case
from ..recording.recorder import Outputs
from ..server.job import Job
from ..shared.messages import Observation, TraceOps
from ..shared.scheme import Array
from ..tf.interpreter import Interpreter, Op, Value, plain
from ..trial import Trial
from .op_notes import Notes, can_be_written

_MOST_OPS = 20_000
_MOST_AXES = 8
_execute = execute.execute


class _Enough(BaseException):
    """Ends the step early. Like SystemExit, it passes `except Exception`."""


def _op_called(name: str, flat_attributes: Any, inputs: list[Value]) -> Op:
    """Describe an op that Python asks for. Its attributes are names and values in turn, with None for a default."""
    given = dict(zip(flat_attributes[::2], flat_attributes[1::2])) if flat_attributes else {}
    definition = op_def_registry.get(name)
    attributes = {}
    for attribute in definition.attr:
        value = given.get(attribute.name)
        if value is None:
            attributes[attribute.name] = attribute.default_value
        else:
            attributes[attribute.name] = op_def_library.value_to_attr_value(value, attribute.type, attribute.name)
    return Op(definition, attributes, inputs)


def _has_plain_attributes(name: str) -> bool:
    return not any("func" in attribute.type for attribute in op_def_registry.get(name).attr)


def _run_eagerly(op: Op) -> list[Value]:
    attributes: list[Any] = []
    for name, value in op.attributes.items():
        attributes += [name, plain(value)]
    tensors = [value.tensor for value in op.inputs]
    outputs = _execute(op.definition.name, op.output_count, tensors, tuple(attributes), context.context())
    return [Value(tensor) for tensor in outputs or []]


def _eager_input(tensor: Any) -> Value:
    """Op by op, nothing marks a constant. A few whole numbers are an axis or a shape, which a graph needs to know."""
    is_axis_or_shape = tensor.dtype == tf.int32 and tensor.shape.rank <= 1 and tensor.shape.num_elements() <= _MOST_AXES
    return Value(tensor, is_constant=is_axis_or_shape)


class _InterpretedTrial(Trial):
    def __init__(self, job: Job, task: TraceOps) -> None:
        self.notes = Notes(job)
        self.interpreter = Interpreter(self._run_op)
        self._task = task
        self._ops_run = 0
        self._is_in_step = False
        self._eager_values: dict[int, Value] = {}  # by the id of the tensor, which each keeps alive
        hooks.replace(execute, "execute", self._execute)
        hooks.replace(pywrap_tfe, "TFE_Py_FastPathExecute", self._quick_execute)
        super().__init__(job, _one_step)

    def call(self, inputs: dict[str, Array]) -> Outputs:
        self.notes = Notes(self.job)  # an earlier call served to make the variables
        self._is_in_step = True
        try:
            return super().call(inputs)
        finally:
            self._is_in_step = False

    def _quick_execute(self, original: Any, *args: Any) -> Any:
        """Eager ops take a short cut past `execute`, unless it refuses them."""
        if self._is_in_step and not self.runner.traces:
            raise core._FallbackException
        return original(*args)

    def _execute(
        self, original: Any, op_name: Any, num_outputs: int, inputs: Any, attrs: Any, *args: Any, **kwargs: Any
    ) -> Any:
        name = tf.compat.as_str(op_name)
        if self._is_in_step and context.context().has_function(name):
            outputs = self.interpreter.call(name, [Value(tensor) for tensor in inputs])
            self.notes.mark_as_outputs(outputs)
            return [value.tensor for value in outputs]

        if self._is_in_step and not self.runner.traces and _has_plain_attributes(name):
            values = [self._eager_values.setdefault(id(tensor), _eager_input(tensor)) for tensor in inputs]
            outputs = self._run_op(_op_called(name, attrs, values))
            self._eager_values.update((id(value.tensor), value) for value in outputs)
            return [value.tensor for value in outputs]
        return original(op_name, num_outputs, inputs, attrs, *args, **kwargs)

    def _run_op(self, op: Op) -> list[Value]:
        if not can_be_written(op):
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
    if not trial.runner.traces:
        notes.mark_unread_as_outputs()
    found = {"nodes": notes.nodes, "given": notes.given, "outputs": notes.outputs}
    return Observation({**found, "has_xla": trial.interpreter.has_met_xla})
