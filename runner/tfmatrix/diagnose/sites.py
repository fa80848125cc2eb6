"""Pair what two sides saw inside a step. A site is one call of a layer, or one ReLU or max-pool in it."""

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfmatrix.judge.tensors import Floats, norms
from tfmatrix.worker.shared import names

Sites = Mapping[str, dict[str, Any]]  # by the name of the call, in the order in which they ran


def site_name(site: str) -> str:
    """Name a site for a person."""
    layer, count = names.split_call(site)
    name = layer or "the step's own code"
    if count == 1:
        return name
    return f"{name} (call {count})"


def _layer(site: str) -> str:
    layer, _ = names.split_call(site)
    return layer


def in_common(ours: Sites, theirs: Sites) -> list[str]:
    """List the sites that can be paired.

    A layer in a loop or a branch shows more calls in eager mode than in a graph, and those cannot be.
    """
    our_calls = collections.Counter(map(_layer, ours))
    their_calls = collections.Counter(map(_layer, theirs))

    paired = []
    for site in ours:
        if site not in theirs or our_calls[_layer(site)] != their_calls[_layer(site)]:
            continue
        if ours[site].get("shape") == theirs[site].get("shape"):
            paired.append(site)
    return paired


def distance(a: Floats, b: Floats) -> float:
    """Return the relative L2 distance of two sketches. It is infinite unless their NaNs and infinities agree."""
    if a.shape != b.shape:
        return math.inf

    is_finite = np.isfinite(a)
    if not np.array_equal(is_finite, np.isfinite(b)):
        return math.inf
    if not np.array_equal(a[~is_finite], b[~is_finite], equal_nan=True):
        return math.inf

    a = a[is_finite]
    b = b[is_finite]
    scale = max(norms(a), norms(b)) or 1
    return float(norms(a - b) / scale)
