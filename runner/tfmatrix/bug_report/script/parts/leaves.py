"""Names for the outputs, as the worker gives them."""

from __future__ import annotations

from typing import Any, Iterator

from . import given

GRADIENT_NAMES = given.check.gradient_names


def named_leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each tensor in nested dicts and lists, with its path."""
    # Any other script has imported TensorFlow at its top.
    if given.case.runs_as_written:
        import tensorflow as tf
    if given.check.has_composite_outputs:
        if isinstance(value, tf.SparseTensor):
            value = {part: getattr(tf.sparse.reorder(value), part) for part in ("indices", "values", "dense_shape")}
        if isinstance(value, tf.RaggedTensor):
            value = {"values": value.flat_values, "row_splits": value.nested_row_splits}
    value = vars(value) if hasattr(value, "__dataclass_fields__") else value
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, (list, tuple)):
        value = dict(enumerate(value))
        path = path or "output"
    if hasattr(value, "items"):
        if given.check.gradient_names:
            for position, (key, item) in enumerate(value.items()):
                if key == position or "/" in str(key):
                    key = GRADIENT_NAMES.get((path, position), key)
                yield from named_leaves(item, f"{path}/{key}" if path else str(key))
        else:
            for key, item in value.items():
                yield from named_leaves(item, f"{path}/{key}" if path else str(key))
    else:
        yield path or "output", tf.convert_to_tensor(value) if isinstance(value, tf.IndexedSlices) else value
