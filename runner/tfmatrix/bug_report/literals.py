"""Stored arrays as the Python expressions that a script rebuilds them from."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged, StoredArray

Array = NDArray[Any]
_MOST_INLINE = 1000  # values; a string counts once for every ten bytes


@dataclass(frozen=True)
class Value:
    """`array` is float32 where `dtype` is bfloat16, which numpy lacks."""

    array: Array
    dtype: str


def _strings(data: bytes, count: int) -> Array:
    ends = (8 * count + np.cumsum(np.frombuffer(data, "<i8", count))).tolist()
    return np.array([data[start:end] for start, end in zip([8 * count, *ends], ends, strict=False)], object)


def load(store: ContentStore, stored: StoredArray) -> Value:
    data = store.blob(stored.blob)
    try:
        if stored.dtype == "string":
            flat = _strings(data, math.prod(stored.shape))
        elif stored.dtype == "bfloat16":
            flat = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
        else:
            flat = np.frombuffer(data, stored.dtype)
        return Value(flat.reshape(stored.shape), stored.dtype)
    except (TypeError, ValueError):
        raise Damaged(f"the fixture's {stored.dtype} array cannot be read; get a fresh copy or run again") from None


def is_small(values: Sequence[Value]) -> bool:
    texts = (item for value in values if value.dtype == "string" for item in value.array.flat)
    return sum(value.array.size for value in values) + sum(map(len, texts)) // 10 <= _MOST_INLINE


def _number(value: Any) -> str:
    if isinstance(value, np.complexfloating):
        return f"complex({_number(value.real)},{_number(value.imag)})"
    if not isinstance(value, np.floating):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if not np.isfinite(value):
        return str(value).replace("nan", "np.nan").replace("inf", "np.inf")
    return str(value) if type(value)(float(str(value))) == value else repr(float(value))


def _dtype(value: Value) -> str:
    return {"string": "object", "bfloat16": "tf.bfloat16.as_numpy_dtype"}.get(value.dtype, f'"{value.array.dtype}"')


def inline(value: Value) -> str:
    """To stand in a dict or a list, at one level of indentation."""
    array = value.array
    words = [_number(item) for item in array.flat]
    items = ", ".join(words)
    if len(items) > 60 and value.dtype == "string":
        items = "".join(f"\n        {word}," for word in words) + "\n    "
    elif len(items) > 60:
        items = f"\n{textwrap.indent(textwrap.fill(items, 110, break_on_hyphens=False), ' ' * 8)},\n    "
    if array.ndim == 0:
        return f"np.array({words[0]}, {_dtype(value)})"
    return f"np.array([{items}], {_dtype(value)})" + (f".reshape{array.shape}" if array.ndim > 1 else "")


def from_file(value: Value, key: str) -> str:
    if value.dtype == "string":
        return f'np.array([bytes.fromhex(text) for text in STORED["{key}"]], object).reshape({value.array.shape})'
    return f'STORED["{key}"]' + (f".astype({_dtype(value)})" if value.dtype == "bfloat16" else "")


def as_npz(values: dict[str, Value]) -> bytes:
    """Strings go in as hexadecimal text, since numpy would pickle them or drop their trailing NULs."""
    arrays: dict[str, Any] = {
        key: np.array([item.hex() for item in value.array.flat], str) if value.dtype == "string" else value.array
        for key, value in values.items()
    }
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()
