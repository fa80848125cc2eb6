"""The nudge and the sketch. Evidence is comparable only under one scheme: any change here needs a new `SCHEME`.

A nudge moves a step's inputs and variables a little, which shows how much the step magnifies round-off. A sketch
reduces a tensor of any size to a few hundred numbers, from which the distance between two tensors can be estimated.

Both draw on a hash instead of a random generator, so that they give the same bits with any numpy on any machine.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

Array = Any  # numpy.typing is younger than the oldest numpy that a cell may have


@dataclasses.dataclass(frozen=True)
class Scheme:
    """One way to run an arm and to record it. A fixture names the scheme that its arms use."""

    name: str
    # Whether random layers stay on, and they and shuffles draw alike everywhere. If not, such layers are switched off.
    fixes_draws: bool
    # Whether an arm also records what the step changed in each variable, and the values beside a mask.
    records_parts: bool


SCHEMES = {
    "1": Scheme("1", fixes_draws=False, records_parts=False),
    "2": Scheme("2", fixes_draws=True, records_parts=True),
}
SCHEME = "2"  # of new fixtures
# The numbers of the nudges that an arm runs. Number 0 stands for the fixture itself.
NUDGES = (1, 2, 3)
# The length of a sketch. It is prime, so that it seldom lines up with a tensor's rows.
BUCKETS = 509
# Floats beyond this size would hide the small ones in a sketch, so a second view clips them.
CLIP = 100.0

# Tensors are worked through in blocks of this many values, which stay in the CPU's cache.
_BLOCK = BUCKETS * 64

# The hash multiplies by odd numbers whose bits are well mixed.
_FIRST_MULTIPLIER = np.uint32(0x9E3779B1)
_SECOND_MULTIPLIER = np.uint32(0x85EBCA77)
_NUDGE_MULTIPLIER = 0x6C8E9CF5
_WORD_BITS = 32
_WORD_MASK = (1 << _WORD_BITS) - 1

# A float's bits are its sign, its exponent and its fraction. Without the sign, they count upwards with its size, so
# adding 1 to them moves the float by one unit in its last place. A float is round if its last bits are all zero.
_FLOAT32_FRACTION_BITS = 23
_FLOAT32_WITHOUT_SIGN = np.uint32((1 << 31) - 1)
_FLOAT32_SMALLEST_MOVED = np.uint32(1 << _FLOAT32_FRACTION_BITS)  # the first normal number
_FLOAT32_TOO_LARGE = np.uint32(254 << _FLOAT32_FRACTION_BITS)  # the last exponent before infinity
_FLOAT32_MOVED_RANGE = _FLOAT32_TOO_LARGE - _FLOAT32_SMALLEST_MOVED
_FLOAT32_ROUND_BITS = 8

_FLOAT64_FRACTION_BITS = 52
_FLOAT64_WITHOUT_SIGN = np.int64((1 << 63) - 1)
_FLOAT64_SMALLEST_MOVED = 1 << _FLOAT64_FRACTION_BITS
_FLOAT64_TOO_LARGE = 2046 << _FLOAT64_FRACTION_BITS
_FLOAT64_EXTRA_BITS = _FLOAT64_FRACTION_BITS - _FLOAT32_FRACTION_BITS
_FLOAT64_ROUND_MASK = (1 << (_FLOAT32_ROUND_BITS + _FLOAT64_EXTRA_BITS)) - 1

# A block's window in the table of signs starts at a place that has this many bits.
_WINDOW_BITS = 18

# Integers beyond this size would hide their low bits in a sketch, so a second view keeps only those.
_HUGE_INTEGER = 2**31
_LOW_BITS_MASK = (1 << 24) - 1


def _mix(words: Array) -> Array:
    """Hash 32-bit words in place. The top bits are the good ones."""
    words *= _FIRST_MULTIPLIER
    words ^= words >> np.uint32(15)
    words *= _SECOND_MULTIPLIER
    return words


def _hash_counting(start: int, count: int, bits: int) -> Array:
    """Hash `count` whole numbers from `start` to `bits` bits each. They are so alike that they are mixed twice."""
    words = _mix(np.arange(start, start + count, dtype=np.uint32))
    words ^= words >> np.uint32(13)
    return _mix(words) >> np.uint32(_WORD_BITS - bits)


def choose_steps(magnitudes: Array, number: int, units: int) -> Array:
    """Choose signed steps of 1 to `units` (a power of two), from the nudge's number and each value's bits alone."""
    salt = np.uint32((number * _NUDGE_MULTIPLIER) & _WORD_MASK)
    steps = _mix(magnitudes ^ salt).view(np.int32)

    # The top bits, read with their sign, run from -units to units - 1.
    steps >>= _WORD_BITS - units.bit_length()
    # Adding one to the upper half leaves no step of zero. Adding a mask is much faster than indexing by it.
    steps += steps >= 0
    return steps


def _nudge_float32(bits: Array, number: int, units: int) -> None:
    """Move a block of float32s, given as int32s, in place."""
    magnitudes = bits.view(np.uint32) & _FLOAT32_WITHOUT_SIGN
    # A magnitude that is too small wraps around to a huge one, so that one comparison checks both ends.
    movable = magnitudes - _FLOAT32_SMALLEST_MOVED < _FLOAT32_MOVED_RANGE
    movable &= magnitudes.astype(np.uint8) != 0  # the cast keeps just the _FLOAT32_ROUND_BITS last bits

    steps = choose_steps(magnitudes, number, units)
    steps *= movable
    bits += steps


def _nudge_float64(bits: Array, number: int, units: int) -> None:
    """Move a block of float64s, given as int64s, in place and as far as float32s would move."""
    magnitudes = bits & _FLOAT64_WITHOUT_SIGN
    movable = (magnitudes >= _FLOAT64_SMALLEST_MOVED) & (magnitudes < _FLOAT64_TOO_LARGE)
    movable &= (magnitudes & _FLOAT64_ROUND_MASK) != 0

    # The hash takes 32 bits, so the high bits are folded into the low ones.
    folded = (magnitudes ^ (magnitudes >> _FLOAT64_EXTRA_BITS)).astype(np.uint32)
    steps = choose_steps(folded, number, units)
    steps *= movable
    bits += steps.astype(np.int64) << _FLOAT64_EXTRA_BITS


def nudge(values: Array, number: int, units: int) -> Array:
    """Move each float32 or float64 by up to `units` of float32's last place. Nudge 0 moves nothing.

    Equal values stay equal, and opposite ones opposite. Round values stay put, since they are often labels, masks or
    counts; so do the tiniest and the hugest, which a step could carry past zero or infinity.
    """
    if number == 0:
        return values

    integer_type: Any
    if values.dtype.name in ("float32", "complex64"):
        integer_type = np.int32
        nudge_block = _nudge_float32
    elif values.dtype.name in ("float64", "complex128"):
        integer_type = np.int64
        nudge_block = _nudge_float64
    else:
        return values

    moved = np.array(values, order="C")
    bits = moved.reshape(-1).view(integer_type)
    for start in range(0, bits.size, _BLOCK):
        nudge_block(bits[start : start + _BLOCK], number, units)
    return moved


@functools.lru_cache(maxsize=None)
def signs() -> Array:
    """Return the fixed table of ±1. Each block of a tensor reads its own window of it."""
    zeros_and_ones = _hash_counting(start=1, count=(1 << _WINDOW_BITS) + _BLOCK, bits=1)
    return 1 - 2 * zeros_and_ones.astype(np.float32)


def sketch(values: Array) -> Array:
    """Map flat real values linearly to at most `BUCKETS` float64s, keeping L2 distances to a few percent.

    Each value gets a sign that depends on its place alone, and the values are dealt out to the buckets in turn and
    summed. The signs make the products of different values cancel on average, which leaves the sum of squares.
    """
    if values.size <= BUCKETS:
        return values.astype(np.float64)

    starts = range(0, values.size, _BLOCK)
    windows = _hash_counting(start=0, count=len(starts), bits=_WINDOW_BITS)

    total = np.zeros(BUCKETS)
    for start, window in zip(starts, windows.tolist()):
        block = values[start : start + _BLOCK]
        signed = block * signs()[window : window + block.size]

        # Only the last block can end in a round that does not reach every bucket.
        left_over = block.size % BUCKETS
        in_full_rounds = block.size - left_over
        total += signed[:in_full_rounds].reshape(-1, BUCKETS).sum(axis=0, dtype=np.float64)
        total[:left_over] += signed[in_full_rounds:]
    return total


def real_values(array: Array) -> Array:
    """Flatten a tensor to real numbers. A complex value counts as two."""
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.kind == "c":
        return flat.view(flat.real.dtype)
    return flat


def second_view(values: Array, peak: float) -> Array | None:
    """Return what the plain sketch would hide, if anything. `peak` is the size of the largest value.

    That is the small values beside huge floats, the low bits of huge integers, and for 8-bit integers the parity, which
    tells many differences of one from a few large ones.
    """
    if values.dtype.kind == "f":
        if peak > CLIP:
            return np.clip(values, -CLIP, CLIP)
        return None

    if values.dtype.kind in "iu" and values.dtype.itemsize == 1:
        return values & values.dtype.type(1)
    if peak > _HUGE_INTEGER:
        return values & values.dtype.type(_LOW_BITS_MASK)
    return None
