"""Arrays as raw bytes and back, with nothing pickled."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..server.job import Job
from ..shared.scheme import Array
from ..shared.wire import Json


def _as_bytes(item: Any) -> bytes:
    if not isinstance(item, (str, bytes)):
        raise TypeError(f"an array of objects may hold only strings, not {type(item).__name__}")
    return item.encode() if isinstance(item, str) else bytes(item)


def as_array(value: Any) -> Array:
    """A plain array. Strings become objects, because numpy's own byte strings drop trailing NULs."""
    if hasattr(value, "numpy"):
        value = value.numpy()
    array = np.asarray(value)
    if array.dtype.kind not in "SUO":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    strings = np.empty(array.size, object)
    strings[:] = [_as_bytes(item) for item in np.asarray(value, object).reshape(-1)]
    return strings.reshape(array.shape)


def dtype_name(array: Array) -> str:
    return "string" if array.dtype.kind == "O" else array.dtype.name


def raw(array: Array) -> Any:
    """The array's bytes in C order. Strings are their int64 lengths, then their bytes."""
    if array.dtype.kind == "O":
        items = array.reshape(-1).tolist()
        return np.array([len(item) for item in items], np.int64).tobytes() + b"".join(items)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def save(job: Job, array: Array) -> Json:
    return {"dtype": dtype_name(array), "shape": list(array.shape), "blob": job.keep(raw(array))}


def load(job: Job, stored: Json) -> Array:
    path, dtype, shape = job.blob(stored["blob"]), stored["dtype"], stored["shape"]
    if dtype == "string":
        data, count = path.read_bytes(), int(np.prod(shape))
        ends = (8 * count + np.cumsum(np.frombuffer(data[: 8 * count], np.int64))).tolist()
        strings = np.empty(count, object)
        strings[:] = [data[start:end] for start, end in zip([8 * count, *ends], ends)]
        return strings.reshape(shape)
    if dtype == "bfloat16":
        import tensorflow as tf

        dtype = tf.bfloat16.as_numpy_dtype
    return np.fromfile(str(path), np.uint8).view(dtype).reshape(shape)
