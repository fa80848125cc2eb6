"""Give a mixed-precision optimizer's loss scale a name, so that it is frozen with the other variables.

It starts so high that the first steps often overflow and are skipped.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ...tf.variables import Inventory


def _scale_of(optimizer: Any) -> Any:
    """Keras 3 makes this variable only when the optimizer is built."""
    in_keras_2 = getattr(vars(optimizer).get("_loss_scale"), "_current_loss_scale", None)
    return vars(optimizer).get("dynamic_scale", in_keras_2)


class LossScales(Mapping):  # type: ignore[type-arg]
    """The variable of each optimizer that scales its loss, by the optimizer's path."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self._optimizers = Inventory(roots).optimizers

    def __getitem__(self, path: str) -> Any:
        return _scale_of(self._optimizers[path])

    def __iter__(self) -> Iterator[str]:
        return iter(self._optimizers)

    def __len__(self) -> int:
        return len(self._optimizers)
