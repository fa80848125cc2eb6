"""See which ops a step uses, in which dtypes, and what that says about its round-off."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..shared.traits import Trait
from . import ties

_CROSS_ENTROPIES = {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"}
_OPS_BY_TRAIT = {
    Trait.SOLVES: {"Cholesky", "Lu", "MatrixInverse", "MatrixSolve", "MatrixSolveLs", "MatrixTriangularSolve"},
    Trait.FREE_SIGNS: {"Eig", "Qr", "SelfAdjointEigV2", "Svd"},
    Trait.LOGARITHM: {"Log", "LogSoftmax", *_CROSS_ENTROPIES},
}
_SUMS = {"BiasAddGrad", "Mean", "Sum"}
_PRODUCTS = {"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "MatMul"}


class OpsUsed:
    def __init__(self) -> None:
        self.dtypes: set[str] = set()  # of what the ops produce
        self.traits: set[Trait] = set()
        self.longest_sum = 0
        self.bfloat16_products = 0
        self._cross_entropies: list[float] = []

    def notice(self, op: str, inputs: Any, attrs: Any, results: Any, op_name: Any = None, graph: Any = None) -> None:
        self.dtypes.update(result.dtype.name for result in results)

        for trait, ops in _OPS_BY_TRAIT.items():
            if op in ops:
                self.traits.add(trait)
        if op in _SUMS and _count(results[0]):
            self.longest_sum = max(self.longest_sum, _count(inputs[0]) // _count(results[0]))
        if op in _PRODUCTS and results[0].dtype.name == "bfloat16":
            self.bfloat16_products += 1

        is_only_traced = graph is not None  # so it has no values yet
        if is_only_traced:
            return
        if op in _CROSS_ENTROPIES and _count(results[0]):
            self._cross_entropies.append(float(np.mean(results[0].numpy(), dtype=np.float64)))
        if op == "LogSoftmax" and _count(results[0]):  # the least that a cross-entropy made of it could be
            self._cross_entropies.append(-float(np.mean(results[0].numpy().max(axis=-1), dtype=np.float64)))
        if op in ties.PICKS and Trait.TIES not in self.traits and ties.has_ties(op, *inputs):
            self.traits.add(Trait.TIES)

    def cross_entropy(self) -> float | None:
        """Return the mean of the softmax cross-entropies that were computed, or None if there were none."""
        finite = [value for value in self._cross_entropies if math.isfinite(value)]
        if not finite:
            return None
        return sum(finite) / len(finite)


def _count(tensor: Any) -> int:
    """Count a tensor's values, or give 0 if that is not known. An eager op may be given plain numbers."""
    shape = getattr(tensor, "shape", None)
    if not hasattr(shape, "num_elements"):
        return 0
    return shape.num_elements() or 0  # type: ignore[union-attr]


@contextlib.contextmanager
def ops_used() -> Iterator[OpsUsed]:
    """Watch the ops within the block, run or traced. The oldest releases cannot tell."""
    used = OpsUsed()
    try:
        from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback
    except ImportError:
        can_tell = False
    else:
        can_tell = True
    if not can_tell:
        yield used
        return

    callback = used.notice
    add_op_callback(callback)
    try:
        yield used
    finally:
        remove_op_callback(callback)
