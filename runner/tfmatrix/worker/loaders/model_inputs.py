"""Inputs for a saved model: from a `.npz`, `.npy` or `.tfrecord` file, or made up from its signature."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.failure import CaseError
from ..shared.scheme import Array

_BATCH, _LENGTH, _RECORDS = 4, 32, 32


def _shape(spec: Any) -> list[int | None] | None:
    shape = tf.TensorShape(spec.shape)
    return None if shape.rank is None else shape.as_list()


def _made_up(name: str, spec: Any, rng: Any) -> Array:
    dtype, shape = tf.as_dtype(spec.dtype), _shape(spec)
    if dtype == tf.string:
        raise CaseError(f'the input {name} takes strings, which cannot be made up; give real ones with `inputs = "…"`')
    sizes = [size if size is not None else _LENGTH if axis else _BATCH for axis, size in enumerate(shape or [])]
    if shape is None:
        sizes = [_BATCH]
    if dtype.is_integer or dtype.is_bool:  # 0 and 1 are in range for any table; bytes are usually pixels
        return np.asarray(rng.randint(0, 256 if dtype == tf.uint8 else 2, sizes)).astype(dtype.as_numpy_dtype)
    return np.asarray(rng.standard_normal(sizes)).astype(dtype.as_numpy_dtype)


def _from_records(path: str, specs: dict[str, Any]) -> dict[str, Array]:
    """Whole records for a model with one string input; else the features of each tf.Example, by input name."""
    with open(path, "rb") as file:
        compression = "GZIP" if file.read(3) == b"\x1f\x8b\x08" else ""
    records = [record.numpy() for record in tf.data.TFRecordDataset(path, compression).take(_RECORDS)]
    if not records:
        raise CaseError(f"{path} holds no records")
    if [tf.as_dtype(spec.dtype) for spec in specs.values()] == [tf.string]:
        return {name: arrays.as_array(records) for name in specs}
    found = {}
    examples = [tf.train.Example.FromString(record).features.feature for record in records]
    for name in examples[0]:
        rows = [list(getattr(example[name], example[name].WhichOneof("kind")).value) for example in examples]
        found[name] = arrays.as_array(rows)
    return found


def _read(path: str, specs: dict[str, Any]) -> dict[str, Array]:
    if not path.endswith((".npy", ".npz")):
        return _from_records(path, specs)
    try:
        loaded = np.load(path, allow_pickle=False)
        return {"input": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except ValueError as error:
        raise CaseError(f"{path} must hold plain arrays, since pickles are never loaded: {error}") from error


def _fitted(name: str, array: Array, spec: Any, flat: bool) -> Array:
    dtype, shape = tf.as_dtype(spec.dtype), _shape(spec)
    array = arrays.as_array(array)
    if flat and shape and shape[1:].count(None) <= 1:
        array = array.reshape([len(array), *(-1 if size is None else size for size in shape[1:])])
    if not tf.TensorShape(shape).is_compatible_with(array.shape):
        raise CaseError(f"the input {name} has the shape {list(array.shape)}, but the model takes {shape}")
    if (dtype == tf.string) != (array.dtype.kind == "O"):
        raise CaseError(f"the input {name} holds {arrays.dtype_name(array)}, but the model takes {dtype.name}")
    return array if dtype == tf.string else array.astype(dtype.as_numpy_dtype)


def for_specs(specs: dict[str, Any], path: str | None) -> dict[str, Array]:
    if path is None:
        if not specs:
            raise CaseError('the model does not say what it takes; give it real inputs with `inputs = "…"`')
        rng = np.random.RandomState(0)
        return {name: _made_up(name, specs[name], rng) for name in sorted(specs)}
    given = _read(path, specs)
    if not specs:
        return given
    if len(specs) == len(given) == 1 or list(given) == [f"arr_{index}" for index in range(len(specs))]:
        given = dict(zip(specs, given.values()))
    elif list(specs) == ["input"] and getattr(specs["input"], "name", "").split(":")[0] in given:
        given = {"input": given[specs["input"].name.split(":")[0]]}
    if specs.keys() - given.keys():
        takes = [getattr(spec, "name", name) if name == "input" else name for name, spec in specs.items()]
        raise CaseError(f"the model takes {', '.join(takes)}, but {path} holds {', '.join(given)}")
    flat = not path.endswith((".npy", ".npz"))
    return {name: _fitted(name, given[name], spec, flat) for name, spec in specs.items()}
