"""Stored arrays as the Python expressions that a script rebuilds them from."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfmatrix.bug_report.script.literals import INDENT
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged, StoredArray

Array = NDArray[Any]

_MOST_INLINE_VALUES = 1000
_STRING_BYTES_PER_VALUE = 10  # a string counts as one more value for each so many bytes
_MOST_ON_ONE_LINE = 60  # characters of values
_LINE_WIDTH = 110
_BYTES_PER_LENGTH = 8  # stored strings start with the length of each


@dataclass(frozen=True)
class Value:
    """`array` is float32 where `dtype` is bfloat16, which numpy lacks."""

    array: Array
    dtype: str


def load(store: ContentStore, stored: StoredArray) -> Value:
    data = store.blob(stored.blob)
    try:
        if stored.dtype == "string":
            flat = _split_strings(data, math.prod(stored.shape))
        elif stored.dtype == "bfloat16":  # it is the upper half of a float32
            flat = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
        else:
            flat = np.frombuffer(data, stored.dtype)
        return Value(flat.reshape(stored.shape), stored.dtype)
    except (TypeError, ValueError):
        raise Damaged(f"the fixture's {stored.dtype} array cannot be read; get a fresh copy or run again") from None


def _split_strings(data: bytes, count: int) -> Array:
    strings = []
    start = _BYTES_PER_LENGTH * count
    for length in np.frombuffer(data, "<i8", count).tolist():
        strings.append(data[start : start + length])
        start += length
    return np.array(strings, object)


def strings_in(values: Sequence[Value]) -> Iterator[bytes]:
    for value in values:
        if value.dtype == "string":
            yield from value.array.flat


def is_small(values: Sequence[Value]) -> bool:
    count = sum(value.array.size for value in values)
    string_bytes = sum(map(len, strings_in(values)))
    return count + string_bytes // _STRING_BYTES_PER_VALUE <= _MOST_INLINE_VALUES


def _element(element: Any) -> str:
    if isinstance(element, np.complexfloating):
        return f"complex({_float(element.real)},{_float(element.imag)})"
    if isinstance(element, np.floating):
        return _float(element)
    if isinstance(element, np.generic):
        return repr(element.item())
    return repr(element)


def _float(number: Any) -> str:
    short = str(number)
    if not np.isfinite(number):
        return short.replace("nan", "np.nan").replace("inf", "np.inf")

    # Python reads the text as a float64 first, and rounding twice may give a neighbour.
    if type(number)(float(short)) == number:
        return short
    return repr(float(number))


def _dtype(value: Value) -> str:
    if value.dtype == "string":
        return "object"
    if value.dtype == "bfloat16":
        return "tf.bfloat16.as_numpy_dtype"
    return f'"{value.array.dtype}"'


def inline(value: Value) -> str:
    """Write an array out, to stand in a dict or a list at one level of indentation."""
    array = value.array
    elements = [_element(element) for element in array.flat]
    if array.ndim == 0:
        return f"np.array({elements[0]}, {_dtype(value)})"

    listed = ", ".join(elements)
    if len(listed) > _MOST_ON_ONE_LINE:
        if value.dtype == "string":  # a line must not break within one
            lines = ",\n".join(elements)
        else:
            lines = textwrap.fill(listed, _LINE_WIDTH, break_on_hyphens=False)
        listed = f"\n{textwrap.indent(lines, INDENT * 2)},\n{INDENT}"

    flat = f"np.array([{listed}], {_dtype(value)})"
    if array.ndim == 1:
        return flat
    return f"{flat}.reshape{array.shape}"


def from_file(value: Value, key: str) -> str:
    """Write the expression that reads an array from what `as_npz` gives."""
    stored = f'STORED["{key}"]'
    if value.dtype == "string":
        return f"np.array([bytes.fromhex(text) for text in {stored}], object).reshape({value.array.shape})"
    if value.dtype == "bfloat16":
        return f"{stored}.astype({_dtype(value)})"
    return stored


def as_npz(values: dict[str, Value]) -> bytes:
    """Pack arrays. Strings go in as hexadecimal text, since numpy would pickle them or drop their trailing NULs."""
    arrays: dict[str, Any] = {}
    for key, value in values.items():
        if value.dtype == "string":
            arrays[key] = np.array([item.hex() for item in value.array.flat], str)
        else:
            arrays[key] = value.array

    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()
