"""What the modes that have eager execution on have in common: they call the step as a Python function."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..recording.recorder import Outputs
from ..shared.scheme import Array
from ..tf import outputs, settings
from .runner import GetInventory, Runner, Step


class DirectRunner(Runner):
    @staticmethod
    def choose_execution() -> None:
        settings.execute_eagerly()

    @staticmethod
    @abc.abstractmethod
    def wrapped(step: Step) -> Step:
        """Make the function that runs the step in this mode."""

    def prepare(self, step: Step, wrap: bool, inputs: dict[str, Array], inventory: GetInventory) -> None:
        self._function = self.wrapped(step) if wrap else step

    def read(self, variable: Any) -> Array:
        return outputs.view(variable.read_value())

    def write(self, values: Iterable[tuple[Any, Array]]) -> None:
        for variable, value in values:
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.convert_to_tensor(value, variable.dtype))

    def call(self, inputs: dict[str, Array], inventory: GetInventory) -> Outputs:
        tensors = {name: tf.convert_to_tensor(array) for name, array in inputs.items()}
        returned = self._function(**tensors)

        found: Outputs = {}
        for name, leaf in outputs.flatten(returned, inventory()).items():
            if leaf is None:
                found[name] = None
            else:
                found[name] = outputs.view(outputs.as_tensor(name, leaf))
        return found

    def bare_call(self, inputs: dict[str, Array], inventory: GetInventory) -> Step:
        tensors = {name: tf.convert_to_tensor(array) for name, array in inputs.items()}
        return functools.partial(self._function, **tensors)

    def evaluate(self, function: Step, *arguments: Array) -> Array:
        return self.wrapped(function)(*map(tf.convert_to_tensor, arguments)).numpy()
