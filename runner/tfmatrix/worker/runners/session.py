"""The `session` mode: a TF1 graph with placeholders, run in a Session."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api
from tensorflow.python.eager import context
from tensorflow.python.framework.auto_control_deps import AutomaticControlDependencies

from ..recording import arrays
from ..recording.recorder import Outputs
from ..shared.scheme import Array
from ..tf import outputs
from ..tf.variables import Inventory

v1 = tf.compat.v1


def open_session() -> Any:
    """One session for Keras and the step alike, so that set_weights() in build() lands where the step reads."""
    session = v1.Session(config=context.context().config)
    session.as_default().__enter__()
    return session


class InSession:
    def __init__(self, step: Callable[..., Any], session: Any, created: Callable[[], list[Any]]) -> None:
        self.step, self.session, self.created = step, session, created
        self.placeholders: dict[str, Any] = {}
        self.fetches: dict[str, Any] = {}
        self.done: Any = None

    def prepare(self, inputs: dict[str, Array], inventory: Callable[[], Inventory]) -> None:
        for name, array in inputs.items():
            dtype = tf.string if array.dtype.kind == "O" else tf.as_dtype(array.dtype)
            self.placeholders[name] = v1.placeholder(dtype, array.shape)
        existing = len(self.session.graph.get_operations())
        # A step is written for eager execution, so its `if`s need AutoGraph and its updates need ordering.
        with AutomaticControlDependencies() as order:
            leaves = outputs.flatten(self._trace(), inventory())
            for name, leaf in leaves.items():
                self.fetches[name] = None if leaf is None else order.mark_as_return(outputs.as_tensor(name, leaf))
            self.done = order.mark_as_return(tf.constant(0))
        self._leave_out_initializers(existing)
        for variable in self.created():
            if not self.session.run(v1.is_variable_initialized(variable)):
                self.session.run(variable.initializer)
        self.session.run(v1.tables_initializer())

    def _trace(self) -> Any:

        return api.tf_convert(self.step, ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED))(**self.placeholders)

    def _leave_out_initializers(self, existing: int) -> None:
        """Variables that the step made must not be initialised again by every run."""
        initializers = {variable.initializer for variable in self.created()}
        for op in self.session.graph.get_operations()[existing:]:
            kept = [control for control in op.control_inputs if control not in initializers]
            if len(kept) < len(op.control_inputs):
                op._remove_all_control_inputs()
                op._add_control_inputs(kept)

    def call(self, inputs: dict[str, Array], inventory: Callable[[], Inventory]) -> Outputs:
        wanted = {name: tensor for name, tensor in self.fetches.items() if tensor is not None}
        feed = {self.placeholders[name]: array for name, array in inputs.items()}
        values, _ = self.session.run((wanted, self.done), feed)
        return {name: arrays.as_array(values[name]) if name in values else None for name in self.fetches}

    def read(self, variable: Any) -> Array:
        return arrays.as_array(self.session.run(variable))

    def write(self, values: Iterable[tuple[Any, Array]]) -> None:
        for variable, value in values:
            self.session.run(variable.initializer, {variable.initializer.inputs[1]: value})
