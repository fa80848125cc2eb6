"""Tell which tensors were computed from a gradient, so that an update can be told from any other assignment."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks

_MARK = "_tfmatrix_from_gradient"


def _tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(value, expand_composites=True) if isinstance(leaf, tf.Tensor)]


def is_from_gradient(value: Any) -> bool:
    return any(getattr(tensor, _MARK, False) for tensor in _tensors_in(value))


def _pass_mark_on(op: str, inputs: Any, attrs: Any, results: Any, op_name: Any = None, graph: Any = None) -> None:
    if not any(getattr(given, _MARK, False) for given in inputs):
        return
    # A variable that such a value is written to, as a momentum is, passes the mark on to those who read it.
    handles = [given for given in inputs if isinstance(given, tf.Tensor) and given.dtype == tf.resource]
    for tensor in (*results, *handles):
        setattr(tensor, _MARK, True)


def follow(gradients: Any) -> None:
    """Mark these tensors, and from now on all that any op makes of them."""
    for tensor in _tensors_in(gradients):
        setattr(tensor, _MARK, True)
    op_callbacks.add_op_callback(_pass_mark_on)  # adding it again does nothing
