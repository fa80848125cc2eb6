"""What the ops of a step say about its round-off. A fixture stores the values."""

from __future__ import annotations

import enum


class Trait(enum.Enum):
    SOLVES = "solves"  # it solves a linear system, which can magnify round-off a millionfold
    FREE_SIGNS = "free-signs"  # it finds vectors, such as singular ones, for which either sign is right
    TIES = "ties"  # it picks the largest or the smallest of some values, and the best two are within round-off
    LOGARITHM = "logarithm"  # it takes one, which keeps few digits of a value near 1
    FLOAT16 = "float16"  # of the two 16-bit floats, it computes only in the finer
