"""Candidates with smaller shapes or simpler values, the boldest first. Many cannot run, and trying them shows which."""

import collections
from collections.abc import Iterator

import numpy as np

from tfmatrix.diagnose.shrinking import patterns
from tfmatrix.diagnose.shrinking.code import MOST_LISTED
from tfmatrix.diagnose.shrinking.program import Program
from tfmatrix.diagnose.shrinking.values import Value, to_digits

# A smaller integer in a constant is more often an axis than the length of one.
_SHORTEST_STATED_LENGTH = 5
_DIGITS_TO_TRY = (1, 2, 3)


def _data(program: Program) -> dict[int, Value]:
    return {tensor: value for tensor, value in program.given.items() if not value.is_structure}


def _parts(length: int) -> list[range]:
    """List the parts of an axis that are worth keeping. One half or the other has any single value that matters."""
    whole = range(length)
    half = (length + 1) // 2
    parts = [whole[:1], whole[:2], whole[:half], whole[-half:]]
    if length <= MOST_LISTED:
        parts += [whole[:-1], whole[1:]]
    return [part for part in dict.fromkeys(parts) if 0 < len(part) < length]


def _cut(value: Value, axes: list[int], part: range) -> Value:
    index = [slice(part.start, part.stop) if axis in axes else slice(None) for axis in range(len(value.shape))]
    return value.cut_to(value.array[tuple(index)])


def axis_lengths(program: Program) -> list[int]:
    """List the lengths that could be shortened, the longest first."""
    lengths = {length for value in _data(program).values() for length in value.shape}
    for value in program.given.values():
        if value.is_structure:
            lengths.update(int(number) for number in value.array.flat if number >= _SHORTEST_STATED_LENGTH)
    return sorted(lengths - {0, 1}, reverse=True)


def with_shorter_axes(program: Program, length: int) -> Iterator[Program]:
    """Shorten all axes of one length together, since ops need them to match, and with them the shapes that state it."""
    for part in _parts(length):
        cut = {}
        for tensor, value in _data(program).items():
            axes = [axis for axis, size in enumerate(value.shape) if size == length]
            if axes:
                cut[tensor] = _cut(value, axes, part)

        stated = {}
        for tensor, value in program.given.items():
            if value.is_structure and length in value.array:
                stated[tensor] = value.holding(np.where(value.array == length, len(part), value.array))

        if stated:
            yield program.with_values(cut | stated)
        if cut:
            yield program.with_values(cut)


def with_one_shorter_axis(program: Program) -> Iterator[Program]:
    """Two axes may have one length by chance."""
    counts = collections.Counter(length for value in _data(program).values() for length in value.shape)
    for tensor, value in _data(program).items():
        for axis, length in enumerate(value.shape):
            if counts[length] > 1:
                for part in _parts(length)[:3]:
                    yield program.with_values({tensor: _cut(value, [axis], part)})


def with_fewer_axes(program: Program) -> Iterator[Program]:
    squeezed = {}
    for tensor, value in _data(program).items():
        if len(value.shape) > 1 and 1 in value.shape:
            squeezed[tensor] = value.cut_to(np.atleast_1d(value.array.squeeze()))
    if squeezed:
        yield program.with_values(squeezed)


def with_made_up_value(program: Program, tensor: int, most: int | None = None) -> Iterator[Program]:
    value = program.given[tensor]
    for pattern in patterns.for_array(value.array)[:most]:
        yield program.with_values({tensor: value.filled(pattern)})


def with_rounded_value(program: Program, tensor: int) -> Iterator[Program]:
    value = program.given[tensor]
    if value.array.dtype.kind == "f" and value.size <= MOST_LISTED:
        for digits in _DIGITS_TO_TRY:
            yield program.with_values({tensor: value.holding(to_digits(value.array, digits))})
