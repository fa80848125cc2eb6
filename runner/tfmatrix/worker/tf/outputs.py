"""Turn whatever a step returns into named arrays. The names are part of the scheme."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.failure import CaseError
from ..shared.scheme import Array
from .variables import Inventory
from .wrappers import unwrap

# The name of what a step returns, unless that is a dict or a named tuple, whose items have names already.
_UNNAMED = "output"
# From TensorFlow 2.1, an eager tensor lends its memory through Python's buffer protocol.
_TENSORS_ARE_BUFFERS = not tf.__version__.startswith(("1.", "2.0."))


def flatten(returned: Any, inventory: Inventory) -> dict[str, Any]:
    """Return the leaves of what a step returned by their paths, such as `grads/dense/kernel`."""
    if returned is None:
        return {}

    leaves: dict[str, Any] = {}
    for name, leaf in _leaves(returned, "", inventory):
        if name in leaves:
            raise CaseError(f"two outputs are both named {name}; rename one")
        leaves[name] = leaf
    return leaves


def _leaves(value: Any, path: str, inventory: Inventory) -> Iterator[tuple[str, Any]]:
    children = _children(value, inventory)
    if children is None:
        yield path or _UNNAMED, value
        return

    if path:
        prefix = f"{path}/"
    elif isinstance(value, Mapping) or hasattr(value, "_fields"):
        prefix = ""
    else:
        prefix = f"{_UNNAMED}/"

    for name, child in children:
        yield from _leaves(child, prefix + name, inventory)


def _children(value: Any, inventory: Inventory) -> list[tuple[str, Any]] | None:
    """List the parts of a container with their names. A leaf gives None."""
    if isinstance(value, Mapping):
        return [(inventory.aliases.get(key, str(key)), item) for key, item in value.items()]
    if isinstance(value, tf.SparseTensor):
        return _sparse_parts(value)
    if isinstance(value, tf.RaggedTensor):
        return _ragged_parts(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value))
    if isinstance(value, (list, tuple)):
        return _list_items(value, inventory)
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def _sparse_parts(tensor: Any) -> list[tuple[str, Any]]:
    ordered = tf.sparse.reorder(tensor)  # the same tensor may list its values in any order
    return [("indices", ordered.indices), ("values", ordered.values), ("dense_shape", ordered.dense_shape)]


def _ragged_parts(tensor: Any) -> list[tuple[str, Any]]:
    parts = [("values", tensor.flat_values)]
    for depth, row_splits in enumerate(tensor.nested_row_splits):
        parts.append((f"row_splits/{depth}", row_splits))
    return parts


def _list_items(items: Sequence[Any], inventory: Inventory) -> list[tuple[str, Any]]:
    """Name a list's items after a model's variables if they have their shapes, and otherwise by number."""
    names = inventory.names_for(items)
    if names is None:
        names = [str(index) for index in range(len(items))]
    return list(zip(names, items))


def as_tensor(name: str, leaf: Any) -> Any:
    """Convert a leaf to a dense tensor. Python numbers get the dtype that a tf.function would give them."""
    try:
        return tf.convert_to_tensor(unwrap(leaf))
    except (TypeError, ValueError) as error:
        raise CaseError(f"the output {name} is a {type(leaf).__name__}; return tensors in dicts and lists") from error


def view(tensor: Any) -> Array:
    """Return an eager tensor's values, uncopied where TensorFlow allows."""
    if _TENSORS_ARE_BUFFERS and tensor.dtype == tf.float32:
        return np.asarray(memoryview(tensor))
    return arrays.as_array(tensor)
