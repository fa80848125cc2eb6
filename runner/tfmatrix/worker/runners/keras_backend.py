"""Run the step with Keras on JAX or PyTorch: op by op, or compiled."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..keras_backends import backend, draws, own_tensorflow
from ..keras_backends.variables import holding
from ..recording.recorder import Outputs
from ..shared.scheme import Array
from ..tf import outputs
from .runner import GetInventory, Runner, Step


def _is_tensor(leaf: Any) -> bool:
    return tf.keras.ops.is_tensor(leaf) or isinstance(leaf, tf.keras.Variable)


def _as_array(name: str, leaf: Any) -> Array | None:
    if leaf is None:
        return None
    if _is_tensor(leaf):
        return backend.as_numpy(leaf)
    return outputs.view(outputs.as_tensor(name, leaf))


class BackendRunner(Runner):
    traces = False

    @staticmethod
    def choose_execution() -> None:
        """Only TensorFlow has that choice."""

    def govern_own_graphs(self) -> None:
        if not self.traces:
            backend.in_use().run_op_by_op()

    def prepare(self, step: Step, wrap: bool, inputs: dict[str, Array], inventory: GetInventory) -> None:
        self._step = step
        self._must_compile = wrap and self.traces
        self._compiled: Step | None = None

    def read(self, variable: Any) -> Array:
        return variable.numpy()

    def write(self, values: Iterable[tuple[Any, Array]]) -> None:
        for variable, value in values:
            variable.keras_variable.assign(value)

    def call(self, inputs: dict[str, Array], inventory: GetInventory) -> Outputs:
        tensors = {name: _as_input(array) for name, array in inputs.items()}
        with own_tensorflow.refusing_ops(), draws.switched_off():
            if self._must_compile:
                leaves = self._call_compiled(tensors, inventory)
            else:
                leaves = outputs.flatten(self._step(**tensors), inventory())
            backend.in_use().wait()
        return {name: _as_array(name, leaf) for name, leaf in leaves.items()}

    def _call_compiled(self, tensors: dict[str, Any], inventory: GetInventory) -> dict[str, Any]:
        if self._compiled is None:
            self._make_variables(tensors)
            self._compiled = self._compile(inventory)
        return self._compiled(tensors)

    def _make_variables(self, tensors: dict[str, Any]) -> None:
        """No variable can be made in a trace. So the step runs once op by op, and what that changed is put back."""
        before = {id(variable): self.read(variable) for variable in self.tracker.alive()}
        self._step(**tensors)
        starts = {**self.tracker.first_values, **before}
        self.write((variable, starts[id(variable)]) for variable in self.tracker.alive() if id(variable) in starts)

    def _compile(self, inventory: GetInventory) -> Step:
        """The variables go in as arguments and come out as results, since a compiled function can change nothing."""
        variables = [stand_in.keras_variable for stand_in in self.tracker.alive()]
        names: list[str] = []

        def pure_step(values: list[Any], tensors: dict[str, Any]) -> tuple[list[Any], list[Any]]:
            with holding(variables, values):
                leaves = outputs.flatten(self._step(**tensors), inventory())
                names[:] = leaves
                results = [leaf.value if isinstance(leaf, tf.keras.Variable) else leaf for leaf in leaves.values()]
                return results, [variable.value for variable in variables]

        compiled = backend.in_use().compiled(pure_step)

        def step(tensors: dict[str, Any]) -> dict[str, Any]:
            results, new_values = compiled([variable.value for variable in variables], tensors)
            for variable, value in zip(variables, new_values):
                variable.assign(value)
            return dict(zip(names, results))

        return step

    def evaluate(self, function: Step, *arguments: Array) -> Array:
        raise NotImplementedError("our own functions are written for TensorFlow")


def _as_input(array: Array) -> Any:
    """Only TensorFlow has tensors of strings, and Keras takes those on every back end."""
    if array.dtype.kind == "O":
        return tf.convert_to_tensor(array)
    return tf.keras.ops.convert_to_tensor(array)


class CompilingBackendRunner(BackendRunner):
    traces = True
    compiles = True
