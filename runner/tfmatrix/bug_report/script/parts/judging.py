"""Compares the watched tensors of two sides, and prints where they differ."""

from __future__ import annotations

import collections
import hashlib
from typing import Any

import numpy as np

from . import given

SIDES = given.check.sides
LIMITS = given.check.limits
PAIRS = given.check.pairs
CLIPPED_TO = given.check.clipped


def shows_difference(name: str, a: Any, b: Any, limit: float) -> bool:
    """Print where two arrays differ. It counts if their L2 distance reaches `limit`; less may be round-off."""
    if given.check.digested:
        if name in given.check.digested and a.dtype.kind in "OS":  # of strings, only a digest was recorded
            print(f"{name} is {a}")
            lengths = np.array([len(item) for item in a.flat], "<i8").tobytes()
            a = np.array(hashlib.sha256(lengths + b"".join(a.flat)).hexdigest())
    if given.check.compares_dtypes:
        differ_in_kind = a.dtype != b.dtype
    else:
        differ_in_kind = (a.dtype.kind in "OSU") != (b.dtype.kind in "OSU")
    if differ_in_kind or a.shape != b.shape:
        print(f"{name}: {SIDES[0]} gives {a!r}, but {SIDES[1]} gives {b!r}")
        return True
    if given.check.clipped:
        if name in CLIPPED_TO:  # its huge values would hide the rest
            size = CLIPPED_TO[name]
            a, b = np.clip(a, -size, size), np.clip(b, -size, size)
    places = np.flatnonzero((a != b) & ((a == a) | (b == b)))  # NaN equals NaN
    a, b = a.ravel()[places], b.ravel()[places]
    errors = np.ones(a.size)
    if limit and a.dtype.kind not in "OSU":
        errors = np.abs(a.astype(given.check.widest_type) - b.astype(given.check.widest_type))
    distance = np.linalg.norm(errors)
    amount = f", by {distance:.3g} in all; the limit is {limit}" if limit else ""
    print(f"{name}: {places.size} values differ{amount}")
    for worst in np.argsort(-np.nan_to_num(errors))[:8]:
        print(f"  flat index {places[worst]}: {SIDES[0]} {a[worst]!s}, {SIDES[1]} {b[worst]!s}")
    return places.size > 0 and not distance < limit


def verdict(ours: dict[str, Any], theirs: dict[str, Any]) -> int:
    if given.check.may_lack_tensors:
        ours = collections.defaultdict(lambda: np.array("absent"), ours)
        theirs = collections.defaultdict(lambda: np.array("absent"), theirs)
    if given.check.pairs:
        shown = [shows_difference(name, ours[a], theirs[b], LIMITS[name]) for name, (a, b) in PAIRS.items()]
    else:
        shown = [shows_difference(name, ours[name], theirs[name], LIMITS[name]) for name in LIMITS]
    print("The difference shows." if any(shown) else "No difference beyond round-off.")
    return int(any(shown))
