"""The values that go into a program."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np

from tfmatrix.diagnose.shrinking.patterns import Array, Pattern
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import StoredArray

_BFLOAT16 = "bfloat16"  # numpy lacks it. It is the upper half of a float32.
_HALF = 16  # bits

# A constant with more entries than this is data, such as a frozen weight, and not a number that someone typed.
_MOST_IN_A_TYPED_CONSTANT = 8
_MOST_TYPED_DIGITS = 3


def to_digits(array: Array, digits: int) -> Array:
    """Round floats to so many significant digits."""
    rounded = [float(f"{number:.{digits}g}") for number in array.reshape(-1).tolist()]
    return np.array(rounded, array.dtype).reshape(array.shape)


@dataclass(frozen=True)
class Value:
    """A constant is part of the graph, where TensorFlow may fold it. Any other value is an argument of the function."""

    stored: StoredArray
    store: ContentStore
    is_constant: bool = False
    pattern: Pattern | None = None  # if it is made up

    @property
    def dtype(self) -> str:
        return self.stored.dtype

    @property
    def shape(self) -> list[int]:
        return self.stored.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def array(self) -> Array:
        data = self.store.blob(self.stored.blob)
        if self.dtype == _BFLOAT16:
            widened = np.frombuffer(data, np.uint16).astype(np.uint32) << _HALF
            return widened.view(np.float32).reshape(self.shape)
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    @property
    def is_uniform(self) -> bool:
        return len(np.unique(self.array)) == 1

    @property
    def is_structure(self) -> bool:
        """Whether it is a shape, an axis or the like."""
        return self.is_constant and self.array.dtype.kind in "iub" and self.size <= _MOST_IN_A_TYPED_CONSTANT

    @property
    def is_users_data(self) -> bool:
        """Whether it was recorded, or comes from what was. A short number in the code, such as 3.0 or 1e-9, is not."""
        if self.pattern or self.is_structure or self.size == 0:
            return False
        if self.is_constant and self.size == 1 and self.array.dtype.kind == "f":
            return not np.array_equal(self.array, to_digits(self.array, _MOST_TYPED_DIGITS), equal_nan=True)
        return True

    def holding(self, numbers: Array) -> "Value":
        """Give the same kind of value with other numbers, which count as recorded."""
        with np.errstate(over="ignore"):
            array = np.asarray(numbers).astype(self.array.dtype)
        if self.dtype == _BFLOAT16:
            array = np.asarray(array.view(np.uint32) >> _HALF).astype(np.uint16)

        stored = StoredArray(dtype=self.dtype, shape=list(array.shape), blob=self.store.put_blob(array.tobytes()))
        return Value(stored, self.store, self.is_constant)

    def filled(self, pattern: Pattern) -> "Value":
        return dataclasses.replace(self.holding(pattern.fill(self.shape)), pattern=pattern)

    def cut_to(self, part: Array) -> "Value":
        """Keep a part of its numbers. A made-up value starts its pattern again."""
        smaller = self.holding(part)
        return smaller.filled(self.pattern) if self.pattern else smaller
