"""Turn whatever a step returns into named arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.failure import CaseError
from ..shared.scheme import Array
from .variables import Inventory, unwrap


def _children(value: Any, inventory: Inventory) -> list[tuple[str, Any]] | None:
    if isinstance(value, Mapping):
        return [(inventory.aliases.get(key, str(key)), item) for key, item in value.items()]
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.reorder(value)
        return [(part, getattr(value, part)) for part in ("indices", "values", "dense_shape")]
    if isinstance(value, tf.RaggedTensor):
        return [("values", value.flat_values)] + [(f"row_splits/{i}", s) for i, s in enumerate(value.nested_row_splits)]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value))
    if isinstance(value, (list, tuple)):
        names = inventory.names_for(value) or map(str, range(len(value)))
        return list(zip(names, value))
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def _leaves(value: Any, path: str, inventory: Inventory) -> Iterator[tuple[str, Any]]:
    children = _children(value, inventory)
    if children is None:
        yield path or "output", value
    else:
        named = isinstance(value, Mapping) or hasattr(value, "_fields")
        prefix = f"{path}/" if path else "" if named else "output/"
        for name, child in children:
            yield from _leaves(child, prefix + name, inventory)


def flatten(returned: Any, inventory: Inventory) -> dict[str, Any]:
    """Leaves by path, such as `grads/dense/kernel`."""
    flat: dict[str, Any] = {}
    for name, leaf in () if returned is None else _leaves(returned, "", inventory):
        if name in flat:
            raise CaseError(f"two outputs are both named {name}; rename one")
        flat[name] = leaf
    return flat


def as_tensor(name: str, leaf: Any) -> Any:
    """A dense tensor. Python numbers get the dtype that a tf.function would give them."""
    try:
        return tf.convert_to_tensor(unwrap(leaf))
    except (TypeError, ValueError) as error:
        raise CaseError(f"the output {name} is a {type(leaf).__name__}; return tensors in dicts and lists") from error


def view(tensor: Any) -> Array:
    """An eager tensor's values, uncopied where TensorFlow allows."""
    return np.asarray(memoryview(tensor)) if tensor.dtype == tf.float32 and _BUFFERS else arrays.as_array(tensor)


_BUFFERS = not tf.__version__.startswith(("1.", "2.0."))
