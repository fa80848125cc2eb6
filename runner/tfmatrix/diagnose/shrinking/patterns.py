"""Made-up values. Each pattern fills any shape, and can be written as one short expression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = Sequence[int]


def numbers_as_code(numbers: Any) -> str:
    """Write a number, or nested lists of them. numpy's floats get the fewest digits that tell them apart."""
    if isinstance(numbers, (list, tuple)) or np.ndim(numbers):
        return f"[{', '.join(map(numbers_as_code, numbers))}]"
    text = str(np.asarray(numbers)[()])
    return text.replace("nan", "np.nan").replace("inf", "np.inf")


class Pattern(Protocol):
    def fill(self, shape: Shape) -> Array: ...

    def code(self, shape: Shape) -> str: ...


@dataclass(frozen=True)
class Repeating:
    numbers: tuple[float, ...]

    def fill(self, shape: Shape) -> Array:
        return np.resize(np.array(self.numbers), tuple(shape))

    def code(self, shape: Shape) -> str:
        return f"np.resize({numbers_as_code(self.numbers)}, {list(shape)})"


@dataclass(frozen=True)
class Counting:
    first: int
    step: int

    def fill(self, shape: Shape) -> Array:
        return np.arange(self.first, self._end(shape), self.step).reshape(shape)

    def code(self, shape: Shape) -> str:
        return f"np.arange({self.first}, {self._end(shape)}, {self.step}).reshape({list(shape)})"

    def _end(self, shape: Shape) -> int:
        return self.first + self.step * math.prod(shape)


@dataclass(frozen=True)
class Scattered:
    """Values that need all of a float's digits, between `low` and 1."""

    low: int

    def fill(self, shape: Shape) -> Array:
        return np.asarray(np.random.RandomState(0).uniform(self.low, 1, tuple(shape)).round(3))

    def code(self, shape: Shape) -> str:
        return f"np.random.RandomState(0).uniform({self.low}, 1, {list(shape)}).round(3)"


def _repeating(*rows: tuple[float, ...]) -> list[Pattern]:
    return [Repeating(row) for row in rows]


# The simplest come first. The later ones are what faults often need: a boundary, an overflow, or a NaN.
_FOR_FLOATS = [
    *_repeating((1,), (-1,), (0,)),
    Counting(1, 1),
    Counting(-1, -1),
    *_repeating((1, -2, 3), (0.5,)),
    Scattered(-1),
    Scattered(0),
    *_repeating((100, -100), (-100, 100), (1e-10,), (1e10,), (-1e10,), (1e30,)),
    *_repeating((math.nan,), (1, math.nan), (math.nan, 1), (math.inf,), (-math.inf,), (-0.0,)),
]
_FOR_INTEGERS = [
    *_repeating((0,), (1,)),
    Counting(0, 1),
    Counting(1, 1),
    *_repeating((-1,), (1, 0), (100,), (2**24 + 1,), (2**31 - 1,)),
]
_FOR_TRUTHS = _repeating((1,), (0,), (1, 0), (0, 1), (1, 0, 0))


def for_array(array: Array) -> list[Pattern]:
    """List the patterns that suit an array's dtype, without those that would repeat an earlier one at its size."""
    if array.dtype.kind == "b":
        suitable = _FOR_TRUTHS
    elif array.dtype.kind in "iu":
        suitable = [pattern for pattern in _FOR_INTEGERS if _fits(pattern.fill(array.shape), array.dtype)]
    else:
        suitable = _FOR_FLOATS

    by_start: dict[bytes, Pattern] = {}
    for pattern in suitable:
        by_start.setdefault(pattern.fill([min(array.size, 4)]).astype(float).tobytes(), pattern)
    return list(by_start.values())


def _fits(numbers: Array, dtype: np.dtype[Any]) -> bool:
    return np.array_equal(numbers, numbers.astype(dtype))
