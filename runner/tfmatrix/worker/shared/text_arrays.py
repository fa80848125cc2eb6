"""Arrays as text, for an experiment's results. The controller shares it, so it must not import TensorFlow."""

from __future__ import annotations

import base64
import zlib

import numpy as np

from .scheme import Array
from .wire import Json


def pack(array: Array) -> Json:
    data = base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": data}


def unpack(packed: Json) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(packed["data"])), packed["dtype"]).reshape(packed["shape"])
