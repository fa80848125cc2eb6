"""Put back the state that an optimizer keeps outside its variables."""

from __future__ import annotations

from typing import Any


class OptimizerCounters:
    """The starting values of an optimizer's counters.

    Keras 2's Nadam counts in a plain attribute, which it makes when it is built.
    """

    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer
        self._start: dict[str, int] = {}
        self._remember()

        is_keras_2 = hasattr(optimizer, "_build_index_dict")
        is_built = hasattr(optimizer, "_index_dict")
        if is_keras_2 and not is_built:
            self._remember_once_built()

    def restore(self) -> None:
        vars(self.optimizer).update(self._start)

    def _remember(self) -> None:
        for attribute, value in vars(self.optimizer).items():
            if attribute.endswith("_counter") and type(value) is int:
                self._start.setdefault(attribute, value)

    def _remember_once_built(self) -> None:
        """Look between the build and the first update, which both happen inside the step."""
        build = self.optimizer.build

        def build_and_remember(*args: Any, **kwargs: Any) -> None:
            build(*args, **kwargs)
            self._remember()

        vars(self.optimizer)["build"] = build_and_remember
