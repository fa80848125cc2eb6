"""The push, which moves the values that a nudge leaves alone: round ones and 16-bit ones. It is part of the scheme.

Where no nudge reaches, round-off is the same in every run and looks like a fault. But round values are often labels,
masks or counts. So only the tensors that a fixture lists as `pushed` get a push, in the place of their nudge.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from . import names, scheme
from .scheme import Array

SIXTEEN_BIT_DTYPES = {"float16", "bfloat16"}

_FLOAT32_SPACING_AT_ONE = 2.0**-23
_SIXTEEN_BIT_WITHOUT_SIGN = np.uint16((1 << 15) - 1)
_SIXTEEN_BIT_ROUND_MASK = np.uint16((1 << 4) - 1)


def nudge_inputs(inputs: dict[str, Array], number: int, units: int, pushed: Collection[str]) -> dict[str, Array]:
    """Move each input by its nudge or its push. Zeros stay, since they give a matrix its structure."""
    moved = {}
    for name, values in inputs.items():
        if name in pushed:
            moved[name] = push(values, number, units, moves_zeros=False)
        else:
            moved[name] = scheme.nudge(values, number, units)
    return moved


def nudge_variables(variables: dict[str, Array], number: int, units: int, pushed: Collection[str]) -> dict[str, Array]:
    """Move each variable by its nudge or its push. A push moves zeros too, such as the logarithm of a scale."""
    moved = {}
    for path, values in variables.items():
        if names.of_variable(path) in pushed:
            moved[path] = push(values, number, units, moves_zeros=True)
        else:
            moved[path] = scheme.nudge(values, number, units)
    return moved


def push(values: Array, number: int, units: int, moves_zeros: bool) -> Array:
    """Move floats about as far as a nudge of `units` moves others. Equal values stay equal, and opposites opposite."""
    if number == 0:
        return values

    flat = np.ascontiguousarray(values).reshape(-1)
    if values.dtype.name in SIXTEEN_BIT_DTYPES:
        return _push_sixteen_bit(flat, number).reshape(values.shape)

    with np.errstate(over="ignore"):
        magnitudes = np.abs(flat).astype(np.float32).view(np.uint32)
        shares = scheme.choose_steps(magnitudes, number, units) * _FLOAT32_SPACING_AT_ONE
        moved = (flat * (1 + shares)).astype(values.dtype)
    if moves_zeros:
        moved = np.where(flat == 0, shares.astype(values.dtype), moved)
    return np.where(np.isfinite(moved), moved, flat).reshape(values.shape)


def _push_sixteen_bit(flat: Array, number: int) -> Array:
    """Move 16-bit floats by one unit in their own last place. Whole numbers and round fractions stay."""
    bits = flat.view(np.uint16)
    magnitudes = bits & _SIXTEEN_BIT_WITHOUT_SIGN
    wide = flat.astype(np.float32)
    movable = np.isfinite(wide) & (wide != np.round(wide)) & (magnitudes & _SIXTEEN_BIT_ROUND_MASK != 0)

    steps = scheme.choose_steps(magnitudes.astype(np.uint32), number, units=1)
    return (bits + steps * movable).astype(np.uint16).view(flat.dtype)
