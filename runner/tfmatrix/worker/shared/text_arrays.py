"""Arrays as text, for an experiment's results. The controller shares it, so it must not import TensorFlow."""

from __future__ import annotations

import base64
import zlib

import numpy as np

from .messages import Json
from .scheme import Array


def pack(array: Array) -> Json:
    """Turn an array of numbers into something that JSON can hold."""
    compressed = zlib.compress(array.tobytes(), zlib.Z_BEST_SPEED)
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": base64.b64encode(compressed).decode()}


def unpack(packed: Json) -> Array:
    """Return the array that `pack` was given. It is read-only."""
    data = zlib.decompress(base64.b64decode(packed["data"]))
    return np.frombuffer(data, packed["dtype"]).reshape(packed["shape"])
