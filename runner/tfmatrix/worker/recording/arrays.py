"""Arrays as raw bytes and back, with nothing pickled."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..server.job import Job
from ..shared.messages import ArraySpec
from ..shared.scheme import Array

_LENGTH = np.dtype(np.int64)  # of each stored string


def _as_bytes(item: Any) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes):
        return bytes(item)
    raise TypeError(f"an array of objects may hold only strings, not {type(item).__name__}")


def _string_array(items: list[bytes], shape: Any) -> Array:
    strings = np.empty(len(items), object)
    strings[:] = items
    return strings.reshape(shape)


def as_array(value: Any) -> Array:
    """Make a plain array. Strings become objects, because numpy's own byte strings drop trailing NULs."""
    if hasattr(value, "numpy"):
        value = value.numpy()
    array = np.asarray(value)
    if array.dtype.kind in "SUO":
        items = np.asarray(value, object).reshape(-1)
        return _string_array([_as_bytes(item) for item in items], array.shape)
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder("="))
    return array


def dtype_name(array: Array) -> str:
    if array.dtype.kind == "O":
        return "string"
    return array.dtype.name


def raw(array: Array) -> Any:
    """The array's bytes in C order. Strings are their int64 lengths, then their bytes."""
    if array.dtype.kind == "O":
        items = array.reshape(-1).tolist()
        lengths = np.array([len(item) for item in items], _LENGTH)
        return lengths.tobytes() + b"".join(items)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def save(job: Job, array: Array) -> ArraySpec:
    return ArraySpec(dtype_name(array), list(array.shape), job.keep(raw(array)))


def save_all(job: Job, arrays: dict[str, Array]) -> dict[str, ArraySpec]:
    return {name: save(job, array) for name, array in arrays.items()}


def _strings_from(data: bytes, shape: list[int]) -> Array:
    start = int(np.prod(shape)) * _LENGTH.itemsize
    items = []
    for length in np.frombuffer(data[:start], _LENGTH).tolist():
        items.append(data[start : start + length])
        start += length
    return _string_array(items, shape)


def load(job: Job, stored: ArraySpec) -> Array:
    return read(job.blob(stored.blob), stored)


def read(path: Path, stored: ArraySpec) -> Array:
    if stored.dtype == "string":
        return _strings_from(path.read_bytes(), stored.shape)

    dtype = stored.dtype
    if dtype == "bfloat16":  # numpy does not know it by name
        import tensorflow as tf

        dtype = tf.bfloat16.as_numpy_dtype
    return np.fromfile(str(path), np.uint8).view(dtype).reshape(stored.shape)


def load_all(job: Job, stored: dict[str, ArraySpec]) -> dict[str, Array]:
    return {name: load(job, array) for name, array in stored.items()}
