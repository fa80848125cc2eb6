"""Keep the losses and gradients of a step, which it does not return.

They are written to variables of our own, since that works from inside any loop, branch or compiled function.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ...recording import arrays
from ...recording.recorder import Outputs
from ...tf.variables import Inventory
from .gradients import GradientListener, Pairs


def _zeros(shape: Any, dtype: Any) -> Any:
    with tf.init_scope():
        return tf.Variable(tf.zeros(shape, dtype), trainable=False)


class _Group:
    """Variables whose gradients are taken together, and the loss that they are taken of."""

    def __init__(self, variables: list[Any]) -> None:
        self.variables = variables
        self.count = _zeros((), tf.float32)  # a trace also sees the branches that do not run
        self.loss: Any = None


class Shadows:
    """A variable's gradient is what an optimizer was given for it, or else the sum of those that were taken."""

    def __init__(self) -> None:
        self._gradients: dict[int, Any] = {}  # by the id of their variable, which its group holds
        self._groups: dict[tuple[int, ...], _Group] = {}
        GradientListener(self._taken, self._applied)

    def _count(self, pairs: Pairs) -> _Group:
        variables = [variable for _, variable in pairs]
        key = tuple(sorted(map(id, variables)))
        if key not in self._groups:
            self._groups[key] = _Group(variables)
        self._groups[key].count.assign_add(1.0)
        return self._groups[key]

    def _gradient_of(self, variable: Any) -> Any:
        if id(variable) not in self._gradients:
            self._gradients[id(variable)] = _zeros(variable.shape, variable.dtype)
        return self._gradients[id(variable)]

    def _taken(self, tape: Any, target: Any, pairs: Pairs) -> None:
        group = self._count(pairs)
        for part in tf.nest.flatten(target):
            loss = tf.reduce_sum(part)
            if group.loss is None:
                group.loss = _zeros((), loss.dtype)
            group.loss.assign_add(tf.cast(loss, group.loss.dtype))

        for gradient, variable in pairs:
            self._gradient_of(variable).assign_add(_dense(gradient, variable))

    def _applied(self, pairs: Pairs) -> None:
        self._count(pairs)
        for gradient, variable in pairs:
            self._gradient_of(variable).assign(_dense(gradient, variable))

    def clear(self) -> None:
        shadows = list(self._gradients.values())
        for group in self._groups.values():
            shadows += [group.count, group.loss]
        for shadow in shadows:
            if shadow is not None:
                shadow.assign(tf.zeros_like(shadow))

    def read(self, inventory: Inventory) -> Outputs:
        outputs: Outputs = {}
        groups = [group for group in self._groups.values() if group.count.numpy()]
        losses = [group.loss for group in groups if group.loss is not None]
        for number, loss in enumerate(losses):
            outputs[f"loss_{number}" if number else "loss"] = arrays.as_array(loss)

        differentiated = {id(variable) for group in groups for variable in group.variables}
        for name, variable in inventory.variables.items():
            if id(variable) in differentiated:
                outputs[f"grads/{name}"] = arrays.as_array(self._gradients[id(variable)])
        return outputs


def _dense(gradient: Any, variable: Any) -> Any:
    dense = tf.cast(tf.convert_to_tensor(gradient), variable.dtype)
    return tf.broadcast_to(dense, variable.shape) if dense.shape != variable.shape else dense
