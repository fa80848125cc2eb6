"""Inputs for a saved model: from a `.npz`, `.npy` or `.tfrecord` file, or made up from its signature.

A spec is anything with the `shape` and `dtype` of one of the model's inputs.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..recording import arrays
from ..server.failure import CaseError
from ..shared.scheme import Array

# Made-up inputs have these lengths where the model leaves them open: along the first axis, and along any other.
_BATCH_SIZE = 4
_OPEN_LENGTH = 32
_SEED = 0

_MOST_RECORDS = 32
_GZIP_START = b"\x1f\x8b\x08"
_NUMPY_SUFFIXES = (".npy", ".npz")
# The name of an input that is the only one, and has no name of its own.
_ONLY_INPUT = "input"


def for_specs(specs: dict[str, Any], path: str | None) -> dict[str, Array]:
    """Return an array for each spec, from the file at `path`, or made up if there is no file."""
    if path is None:
        return _make_up_all(specs)

    is_records = not path.endswith(_NUMPY_SUFFIXES)
    given = _read_records(path, specs) if is_records else _read_numpy(path)
    if not specs:
        return given

    given = _under_names_of_specs(given, specs)
    if specs.keys() - given.keys():
        raise CaseError(f"the model takes {', '.join(_shown_names(specs))}, but {path} holds {', '.join(given)}")

    inputs = {}
    for name, spec in specs.items():
        array = arrays.as_array(given[name])
        if is_records:
            array = _unflatten(array, spec)
        inputs[name] = _fit(name, array, spec)
    return inputs


def _shape(spec: Any) -> list[int | None] | None:
    """Return a spec's shape, with None for a length that is open. It is None itself if even the rank is open."""
    shape = tf.TensorShape(spec.shape)
    if shape.rank is None:
        return None
    return shape.as_list()


def _make_up_all(specs: dict[str, Any]) -> dict[str, Array]:
    if not specs:
        raise CaseError('the model does not say what it takes; give it real inputs with `inputs = "…"`')
    rng = np.random.RandomState(_SEED)
    return {name: _make_up(name, specs[name], rng) for name in sorted(specs)}


def _make_up(name: str, spec: Any, rng: Any) -> Array:
    dtype = tf.as_dtype(spec.dtype)
    shape = _made_up_shape(spec)
    if dtype == tf.string:
        raise CaseError(f'the input {name} takes strings, which cannot be made up; give real ones with `inputs = "…"`')

    if dtype == tf.uint8:  # bytes are usually pixels
        values = rng.randint(0, 256, shape)
    elif dtype.is_integer or dtype.is_bool:  # 0 and 1 are in range for any table
        values = rng.randint(0, 2, shape)
    else:
        values = rng.standard_normal(shape)
    return np.asarray(values).astype(dtype.as_numpy_dtype)


def _made_up_shape(spec: Any) -> list[int]:
    shape = _shape(spec)
    if shape is None:
        return [_BATCH_SIZE]

    lengths = []
    for axis, length in enumerate(shape):
        if length is not None:
            lengths.append(length)
        elif axis == 0:
            lengths.append(_BATCH_SIZE)
        else:
            lengths.append(_OPEN_LENGTH)
    return lengths


def _read_numpy(path: str) -> dict[str, Array]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {_ONLY_INPUT: loaded}
        return dict(loaded)
    except ValueError as error:
        raise CaseError(f"{path} must hold plain arrays, since pickles are never loaded: {error}") from error


def _read_records(path: str, specs: dict[str, Any]) -> dict[str, Array]:
    """Read whole records for a model with one string input, and otherwise the features of each tf.Example."""
    with open(path, "rb") as file:
        is_compressed = file.read(len(_GZIP_START)) == _GZIP_START
    dataset = tf.data.TFRecordDataset(path, "GZIP" if is_compressed else "")
    records = [record.numpy() for record in dataset.take(_MOST_RECORDS)]
    if not records:
        raise CaseError(f"{path} holds no records")

    dtypes = [tf.as_dtype(spec.dtype) for spec in specs.values()]
    if dtypes == [tf.string]:
        (name,) = specs
        return {name: arrays.as_array(records)}
    return _features(records)


def _features(records: list[bytes]) -> dict[str, Array]:
    """Return each feature that the first tf.Example has, as an array with one row for each record."""
    examples = [tf.train.Example.FromString(record).features.feature for record in records]

    features = {}
    for name in examples[0]:
        rows = []
        for example in examples:
            feature = example[name]
            typed_list = getattr(feature, feature.WhichOneof("kind"))  # of bytes, floats or integers
            rows.append(list(typed_list.value))
        features[name] = arrays.as_array(rows)
    return features


def _under_names_of_specs(given: dict[str, Array], specs: dict[str, Any]) -> dict[str, Array]:
    """Rename the file's arrays to the model's inputs, where it is clear which is which."""
    one_of_each = len(specs) == 1 and len(given) == 1
    names_by_position = [f"arr_{index}" for index in range(len(specs))]  # as np.savez names unnamed arrays
    if one_of_each or list(given) == names_by_position:
        return dict(zip(specs, given.values()))

    # Among several arrays, a model's only input is found by the name of its tensor.
    if list(specs) == [_ONLY_INPUT]:
        tensor_name = getattr(specs[_ONLY_INPUT], "name", "").split(":")[0]
        if tensor_name in given:
            return {_ONLY_INPUT: given[tensor_name]}
    return given


def _shown_names(specs: dict[str, Any]) -> list[str]:
    """Name the model's inputs as its author knows them."""
    names = []
    for name, spec in specs.items():
        if name == _ONLY_INPUT:
            names.append(getattr(spec, "name", name))
        else:
            names.append(name)
    return names


def _unflatten(rows: Array, spec: Any) -> Array:
    """Give each row the shape that the model takes, since a record holds only flat lists."""
    shape = _shape(spec)
    if not shape:
        return rows
    row_shape = shape[1:]
    if row_shape.count(None) > 1:  # numpy can work out only one open length
        return rows

    lengths = [-1 if length is None else length for length in row_shape]
    return rows.reshape([len(rows), *lengths])


def _fit(name: str, array: Array, spec: Any) -> Array:
    """Convert an array to the dtype that the model takes, or refuse it."""
    dtype = tf.as_dtype(spec.dtype)
    shape = _shape(spec)
    if not tf.TensorShape(shape).is_compatible_with(array.shape):
        raise CaseError(f"the input {name} has the shape {list(array.shape)}, but the model takes {shape}")

    takes_strings = dtype == tf.string
    holds_strings = array.dtype.kind == "O"
    if takes_strings != holds_strings:
        raise CaseError(f"the input {name} holds {arrays.dtype_name(array)}, but the model takes {dtype.name}")

    if takes_strings:
        return array
    return array.astype(dtype.as_numpy_dtype)
