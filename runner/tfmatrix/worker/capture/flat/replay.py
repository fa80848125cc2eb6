"""Give a script without a tf.function a graph mode: record its eager ops, and run them again as a graph.

That happens when the script reads a tensor, and the script then gets the graph's value. Ops with state are not run
again. What they gave is an input of the graph.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.framework import op_callbacks, op_def_library, op_def_registry, ops

from ...recording import arrays

# Older ops are forgotten, so that a long loop does not keep all its tensors.
_MOST_OPS = 5000
_MOST_BYTES = 2**30
# A graph has all the ops that no earlier one had, and this many others. So each round of a loop needs the same graph.
_MOST_REPEATED_OPS = 64
MOST_GRAPHS = 200
# Fewer integers than this are usually a shape, an axis or a padding, which a trace would have as a constant.
_MOST_CONSTANT_INTEGERS = 16


def is_tape_recording() -> bool:
    return not pywrap_tfe.TFE_Py_TapeSetIsEmpty()


@contextlib.contextmanager
def _tapes_stopped() -> Iterator[None]:
    """TensorFlow's own function for this is in another module from version to version."""
    was_stopped = pywrap_tfe.TFE_Py_TapeSetIsStopped()
    pywrap_tfe.TFE_Py_TapeSetStopOnThread()
    try:
        yield
    finally:
        if not was_stopped:
            pywrap_tfe.TFE_Py_TapeSetRestartOnThread()


@dataclass(eq=False)
class _Op:
    kind: str
    inputs: list[Any]
    attributes: dict[str, Any]
    results: list[Any]
    order: int
    can_run_again: bool
    was_replayed: bool = False

    @property
    def size(self) -> int:
        return sum(result._num_elements() * result.dtype.size for result in self.results if _has_values(result))


def _has_values(tensor: Any) -> bool:
    return isinstance(tensor, ops.EagerTensor) and tensor.dtype.is_numpy_compatible


@functools.lru_cache(maxsize=None)
def _is_pure(kind: str) -> bool:
    definition = op_def_registry.get(kind)  # a call of a function has none
    if definition is None or definition.is_stateful or kind.startswith("_") or "PyFunc" in kind:
        return False
    return all("func" not in attribute.type for attribute in definition.attr)


def _looks_constant(tensor: Any) -> bool:
    """Say whether a tensor that no op made was probably a number or a list in the code."""
    if tensor.dtype.is_integer:
        return bool(tensor._num_elements() <= _MOST_CONSTANT_INTEGERS)
    return bool(tensor.shape.rank == 0)


def _add_to_graph(op: _Op, inputs: list[Any]) -> list[Any]:
    """An eager op lists its inputs flat, and with the attributes that a graph infers from them."""
    definition = op_def_registry.get(op.kind)
    arguments = {attribute.name: op.attributes.get(attribute.name) for attribute in definition.attr}  # None: default
    for argument in definition.input_arg:
        if argument.number_attr:
            count = op.attributes[argument.number_attr]
        elif argument.type_list_attr:
            count = len(op.attributes[argument.type_list_attr])
        else:
            count = 1

        is_list = argument.number_attr or argument.type_list_attr
        arguments[argument.name] = inputs[:count] if is_list else inputs[0]
        inputs = inputs[count:]
        for inferred in (argument.type_attr, argument.number_attr, argument.type_list_attr):
            arguments.pop(inferred, None)
    return list(tf.nest.flatten(op_def_library.apply_op(op.kind, **arguments)))


class _Program:
    """Some ops in their order, without their tensors. A value is given by its number, in the order of its making."""

    def __init__(self, chosen: list[_Op], wanted: Any, is_input: Callable[[Any], bool]) -> None:
        self._inputs: list[Any] = []
        self._constants: list[Any] = []
        self._steps: list[tuple[_Op, list[tuple[str, int]]]] = []

        places: dict[int, tuple[str, int]] = {}
        made = 0
        for op in chosen:
            for tensor in op.inputs:
                if id(tensor) not in places:
                    places[id(tensor)] = self._add_leaf(tensor, is_input(tensor))
            bare = _Op(op.kind, [], op.attributes, [], op.order, can_run_again=True)
            self._steps.append((bare, [places[id(tensor)] for tensor in op.inputs]))
            for result in op.results:
                places[id(result)] = ("made", made)
                made += 1
        _, self._wanted = places[id(wanted)]

    def _add_leaf(self, tensor: Any, is_input: bool) -> tuple[str, int]:
        if is_input:
            self._inputs.append(tensor)
            return "input", len(self._inputs) - 1
        self._constants.append(arrays.as_array(tensor))
        return "constant", len(self._constants) - 1

    def take_inputs(self) -> list[Any]:
        """Hand the inputs over, since the program outlives the run."""
        inputs = self._inputs
        self._inputs = []
        return inputs

    def key(self) -> str:
        """Two programs with one key make the same graph."""
        steps = [(op.kind, op.attributes, places) for op, places in self._steps]
        constants = [(value.dtype.name, value.shape, value.tolist()) for value in self._constants]
        return repr((steps, constants, self._wanted))

    def trace(self, *inputs: Any) -> Any:
        constants = [tf.constant(value) for value in self._constants]
        values: dict[str, Any] = {"input": inputs, "constant": constants, "made": []}
        for op, places in self._steps:
            values["made"] += _add_to_graph(op, [values[kind][number] for kind, number in places])
        return values["made"][self._wanted]


class Replay:
    def __init__(self, compiles: bool) -> None:
        self._compiles = compiles
        self._functions: dict[str, Any] = {}  # by their programs' keys
        self._is_paused = False
        self._forget()

    def _forget(self) -> None:
        self._ops: collections.deque[_Op] = collections.deque()
        self._makers: dict[int, _Op] = {}  # by the id of each result
        self._replayed: dict[int, Any] = {}  # the graph's value of a result, by its id
        self._bytes = 0
        self._count = 0
        self._keys_used: set[str] = set()
        self.is_exhausted = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        callback = self._notice
        op_callbacks.add_op_callback(callback)
        try:
            yield
        finally:
            op_callbacks.remove_op_callback(callback)
            self._forget()

    def _notice(self, kind: str, inputs: Any, attrs: Any, results: Any, op_name: Any = None, graph: Any = None) -> None:
        if graph is not None or self._is_paused or not results:
            return
        kind = tf.compat.as_str(kind)
        attrs = attrs or ()
        can_run_again = _is_pure(kind) and all(map(_has_values, [*inputs, *results]))
        kept_inputs = list(inputs) if can_run_again else []
        self._add(_Op(kind, kept_inputs, dict(zip(attrs[::2], attrs[1::2])), list(results), self._count, can_run_again))

    def treat_as_data(self, tensor: Any) -> None:
        """Have a tensor be an input of the graphs, however small it is."""
        self._add(_Op("", [], {}, [tensor], self._count, can_run_again=False))

    def _add(self, op: _Op) -> None:
        op.results = [result for result in op.results if _has_values(result)]
        self._count += 1
        self._ops.append(op)
        self._bytes += op.size
        self._makers.update(dict.fromkeys(map(id, op.results), op))

        while len(self._ops) > _MOST_OPS or self._bytes > _MOST_BYTES:
            oldest = self._ops.popleft()
            self._bytes -= oldest.size
            for result in oldest.results:
                self._makers.pop(id(result), None)
                self._replayed.pop(id(result), None)

    def _maker_to_replay(self, tensor: Any) -> _Op | None:
        op = self._makers.get(id(tensor))
        if op is None or not op.can_run_again or id(tensor) in self._replayed:
            return None
        return op

    def _ops_behind(self, last: _Op) -> list[_Op]:
        found = {last}
        waiting = collections.deque(found)
        repeated = 0
        while waiting:
            for op in map(self._maker_to_replay, waiting.popleft().inputs):
                if op is None or op in found or (op.was_replayed and repeated >= _MOST_REPEATED_OPS):
                    continue
                repeated += op.was_replayed
                found.add(op)
                waiting.append(op)
        return sorted(found, key=lambda op: op.order)

    def _is_input(self, tensor: Any) -> bool:
        return id(tensor) in self._makers or not _looks_constant(tensor)

    def value_of(self, tensor: Any) -> Any:
        """Compute an eager tensor again, in a graph. One that no recorded op made stays as it is."""
        last = self._maker_to_replay(tensor)
        if last is None or self._is_paused:
            return self._replayed.get(id(tensor), tensor)

        chosen = self._ops_behind(last)
        with self._aside():
            program = _Program(chosen, tensor, self._is_input)
            function = self._function_for(program)
            if function is None:
                return tensor
            value = function(*[self._replayed.get(id(each), each) for each in program.take_inputs()])

        for op in chosen:
            op.was_replayed = True
        self._replayed[id(tensor)] = value
        return value

    def _function_for(self, program: _Program) -> Any:
        key = program.key()
        if key not in self._keys_used and len(self._keys_used) >= MOST_GRAPHS:
            self.is_exhausted = True
            return None

        self._keys_used.add(key)
        if key not in self._functions:
            self._functions[key] = tf.function(program.trace, autograph=False, jit_compile=self._compiles or None)
        return self._functions[key]

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        """Keep a graph out of the record, off the script's tapes, and clear of its `run_functions_eagerly`."""
        runs_eagerly = tf.config.functions_run_eagerly()
        self._is_paused = True
        tf.config.run_functions_eagerly(False)
        try:
            with _tapes_stopped():
                yield
        finally:
            tf.config.run_functions_eagerly(runs_eagerly)
            self._is_paused = False
