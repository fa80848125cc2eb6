"""The nudge and the sketch. Evidence is comparable only under one scheme: any change here needs a new `SCHEME`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

Array = Any  # numpy.typing is younger than the oldest numpy that a cell may have

SCHEME = "1"
BUCKETS = 509
CLIP = 100.0
NUDGES = (1, 2, 3)
_BLOCK = BUCKETS * 64  # stays in the CPU's cache
_WINDOWS = 1 << 18


def _mix(words: Array) -> Array:
    """Scramble 32-bit words in place. The top bits are the good ones."""
    words *= np.uint32(0x9E3779B1)
    words ^= words >> np.uint32(15)
    words *= np.uint32(0x85EBCA77)
    return words


def _scramble(words: Array) -> Array:
    words = _mix(words)
    words ^= words >> np.uint32(13)
    return _mix(words)


def _steps(magnitudes: Array, number: int, units: int) -> Array:
    """Signed steps of 1 to `units` (a power of two), from the nudge's number and each value's bits alone."""
    hashed = _mix(magnitudes ^ np.uint32(number * 0x6C8E9CF5 & 0xFFFFFFFF)).view(np.int32)
    hashed >>= 32 - units.bit_length()  # -units .. units - 1
    hashed += hashed >= 0
    return hashed


def nudge(values: Array, number: int, units: int) -> Array:
    """Move each float32 or float64 by up to `units` of float32's last place. Nudge 0 moves nothing.

    Equal values stay equal, and opposite ones opposite. Round values stay put, since they are often labels, masks or
    counts; so do the tiniest and the hugest, which a step could carry past zero or infinity.
    """
    name = values.dtype.name
    if number == 0 or name not in ("float32", "float64", "complex64", "complex128"):
        return values
    moved = np.array(values, order="C")
    single = name in ("float32", "complex64")
    bits: Array = moved.reshape(-1).view(np.int32 if single else np.int64)
    for start in range(0, bits.size, _BLOCK):
        block = bits[start : start + _BLOCK]
        if single:
            size = block.view(np.uint32) & np.uint32(0x7FFFFFFF)
            movable = (size - np.uint32(1 << 23) < np.uint32(253 << 23)) & (size.astype(np.uint8) != 0)
            steps = _steps(size, number, units)
            steps *= movable
            block += steps
        else:
            size = block & np.int64((1 << 63) - 1)
            movable = (size >= 1 << 52) & (size < 2046 << 52) & (size & ((1 << 37) - 1) != 0)
            steps = _steps((size ^ (size >> 29)).astype(np.uint32), number, units)
            block += (steps * movable).astype(np.int64) << 29
    return moved


@functools.lru_cache(maxsize=None)
def signs() -> Array:
    """The fixed ±1 table. Each block of a tensor reads its own window of it."""
    top = _scramble(np.arange(1, _WINDOWS + _BLOCK + 1, dtype=np.uint32)) >> np.uint32(31)
    return 1 - 2 * top.astype(np.float32)


def sketch(values: Array) -> Array:
    """A linear map of flat real values to at most `BUCKETS` float64s that keeps L2 distances to a few percent."""
    if values.size <= BUCKETS:
        return values.astype(np.float64)
    starts = range(0, values.size, _BLOCK)
    windows = _scramble(np.arange(len(starts), dtype=np.uint32)) >> np.uint32(14)
    total = np.zeros(BUCKETS)
    for start, window in zip(starts, windows.tolist()):
        block = values[start : start + _BLOCK]
        signed = block * signs()[window : window + block.size]
        whole = block.size - block.size % BUCKETS
        total += signed[:whole].reshape(-1, BUCKETS).sum(axis=0, dtype=np.float64)
        total[: block.size - whole] += signed[whole:]
    return total


def real_values(array: Array) -> Array:
    """A tensor as flat real numbers: complex values count as pairs."""
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def second_view(values: Array, peak: float) -> Array | None:
    """What the plain sketch would hide, if anything.

    That is the small values beside huge floats, the low bits of huge integers, and for 8-bit integers the parity, which
    tells many differences of one from a few large ones.
    """
    if values.dtype.kind == "f":
        return np.clip(values, -CLIP, CLIP) if peak > CLIP else None
    if values.dtype.kind in "iu" and values.dtype.itemsize == 1:
        return values & values.dtype.type(1)
    return values & values.dtype.type(0xFFFFFF) if peak > 2**31 else None
