"""See which ops a step uses, and in which dtypes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ..shared.traits import Trait

_OPS_BY_TRAIT = {
    Trait.SOLVES: {"Cholesky", "Lu", "MatrixInverse", "MatrixSolve", "MatrixSolveLs", "MatrixTriangularSolve"},
    Trait.FREE_SIGNS: {"Eig", "Qr", "SelfAdjointEigV2", "Svd"},
    Trait.PICKS: {"ArgMax", "ArgMin", "InTopKV2", "TopKV2"},
    Trait.LOGARITHM: {"Log", "LogSoftmax", "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"},
}
_SUMS = {"BiasAddGrad", "Mean", "Sum"}
# With fewer equal terms than this, float32's round-off in a sum stays under the rule's floor.
_TERMS_OF_LONG_SUM = 2048


class OpsUsed:
    def __init__(self) -> None:
        self.dtypes: set[str] = set()  # of what the ops produce
        self.traits: set[Trait] = set()

    def notice(self, op: str, inputs: Any, attrs: Any, results: Any, op_name: Any = None, graph: Any = None) -> None:
        self.dtypes.update(result.dtype.name for result in results)

        for trait, ops in _OPS_BY_TRAIT.items():
            if op in ops:
                self.traits.add(trait)
        if op in _SUMS and _count(inputs[0]) >= _TERMS_OF_LONG_SUM * max(1, _count(results[0])):
            self.traits.add(Trait.LONG_SUM)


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
