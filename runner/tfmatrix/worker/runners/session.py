"""Run the step as a TF1 graph with placeholders, in a Session."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api
from tensorflow.python.eager import context
from tensorflow.python.framework.auto_control_deps import AutomaticControlDependencies

from ..recording import arrays
from ..recording.recorder import Outputs
from ..server.failure import Unsupported
from ..shared.messages import CaseFacts, FixtureSpec
from ..shared.scheme import Array
from ..tf import outputs
from ..tf.tracker import VariableTracker
from .runner import GetInventory, Runner, Step

v1 = tf.compat.v1


def _placeholder(array: Array) -> Any:
    dtype = tf.string if array.dtype.kind == "O" else tf.as_dtype(array.dtype)
    return v1.placeholder(dtype, array.shape)


class SessionRunner(Runner):
    @staticmethod
    def choose_execution() -> None:
        v1.disable_eager_execution()
        v1.enable_resource_variables()

    def __init__(self, tracker: VariableTracker) -> None:
        super().__init__(tracker)
        # One session for Keras and the step alike, so that set_weights() in build() lands where the step reads.
        self.session = v1.Session(config=context.context().config)
        self.session.as_default().__enter__()
        self._placeholders: dict[str, Any] = {}
        self._fetches: dict[str, Any] = {}  # None for an output that is None
        self._all_updates: Any = None

    def govern_own_graphs(self) -> None:
        """There is no way to, so `check` refuses such a case."""

    def check(self, facts: CaseFacts, fixture: FixtureSpec | None) -> None:
        if not facts.wrap:
            raise Unsupported("a step with WRAP = False makes its own graphs, so it has no session mode")
        is_keras_3 = hasattr(tf.keras, "ops")
        if is_keras_3 and fixture and fixture.keras:
            raise Unsupported('Keras 3 does not run in a TF1 session; try `keras = "legacy"`')

    def prepare(self, step: Step, wrap: bool, inputs: dict[str, Array], inventory: GetInventory) -> None:
        self._placeholders = {name: _placeholder(array) for name, array in inputs.items()}
        ops_before = len(self.session.graph.get_operations())
        self._trace(step, inventory)
        self._leave_out_initializers(self.session.graph.get_operations()[ops_before:])

        for variable in self.tracker.alive():
            if not self.session.run(v1.is_variable_initialized(variable)):
                self.session.run(variable.initializer)
        self.session.run(v1.tables_initializer())

    def _trace(self, step: Step, inventory: GetInventory) -> None:
        """A step is written for eager execution, so its `if`s need AutoGraph and its updates need ordering."""
        converted = api.tf_convert(step, ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED))
        self._fetches = {}
        with AutomaticControlDependencies() as order:
            returned = converted(**self._placeholders)
            for name, leaf in outputs.flatten(returned, inventory()).items():
                if leaf is None:
                    self._fetches[name] = None
                else:
                    self._fetches[name] = order.mark_as_return(outputs.as_tensor(name, leaf))
            self._all_updates = order.mark_as_return(tf.constant(0))

    def _leave_out_initializers(self, new_ops: list[Any]) -> None:
        """Variables that the step made must not be initialised again by every run."""
        initializers = {variable.initializer for variable in self.tracker.alive()}
        for op in new_ops:
            kept = [control for control in op.control_inputs if control not in initializers]
            if len(kept) < len(op.control_inputs):
                op._remove_all_control_inputs()
                op._add_control_inputs(kept)

    def read(self, variable: Any) -> Array:
        return arrays.as_array(self.session.run(variable))

    def write(self, values: Iterable[tuple[Any, Array]]) -> None:
        for variable, value in values:
            initial_value = variable.initializer.inputs[1]
            self.session.run(variable.initializer, {initial_value: value})

    def call(self, inputs: dict[str, Array], inventory: GetInventory) -> Outputs:
        wanted = {name: tensor for name, tensor in self._fetches.items() if tensor is not None}
        feed = {self._placeholders[name]: array for name, array in inputs.items()}
        values, _ = self.session.run((wanted, self._all_updates), feed)

        found: Outputs = dict.fromkeys(self._fetches)
        for name, value in values.items():
            found[name] = arrays.as_array(value)
        return found

    def evaluate(self, function: Step, *arguments: Array) -> Array:
        placeholders = [_placeholder(array) for array in arguments]
        return self.session.run(function(*placeholders), dict(zip(placeholders, arguments)))


RUNNER = SessionRunner
