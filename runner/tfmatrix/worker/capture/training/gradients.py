"""Hear of each gradient that is taken of a variable, and of each one that an optimizer is given."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable, List, Tuple

import tensorflow as tf

from ...tf.wrappers import is_variable, unwrap
from .. import hooks, optimizer_calls

Pairs = List[Tuple[Any, Any]]  # each gradient with its tf.Variable


def _pairs(gradients: Any, sources: Any) -> Pairs:
    pairs = []
    for gradient, source in zip(tf.nest.flatten(gradients), tf.nest.flatten(sources)):
        if gradient is not None and is_variable(source):
            pairs.append((gradient, unwrap(source)))
    return pairs


class GradientListener:
    """Calls `taken(tape, target, pairs)` and `applied(pairs)`. The tape is None for `tf.gradients`."""

    def __init__(self, taken: Callable[[Any, Any, Pairs], None], applied: Callable[[Pairs], None]) -> None:
        self._taken = taken
        self._applied = applied
        self._is_inside_gradient = False

        hooks.replace(tf.GradientTape, "gradient", self._tape_gradient)
        hooks.replace(tf.GradientTape, "jacobian", self._unheard)
        hooks.replace(tf.GradientTape, "batch_jacobian", self._unheard)
        hooks.replace(tf, "gradients", self._graph_gradients)
        hooks.replace(tf.compat.v1, "gradients", self._graph_gradients)
        optimizer_calls.intercept(self._update)

    @contextlib.contextmanager
    def _inside_gradient(self) -> Iterator[None]:
        """A Jacobian or a recomputed gradient takes further gradients, which are only parts of it."""
        was_inside = self._is_inside_gradient
        self._is_inside_gradient = True
        try:
            yield
        finally:
            self._is_inside_gradient = was_inside

    def _unheard(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        with self._inside_gradient():
            return original(*args, **kwargs)

    def _report(self, tape: Any, target: Any, pairs: Pairs) -> None:
        if pairs and not self._is_inside_gradient:
            self._taken(tape, target, pairs)

    def _tape_gradient(self, original: Any, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        gradients = self._unheard(original, tape, target, sources, *args, **kwargs)
        self._report(tape, target, _pairs(gradients, sources))
        return gradients

    def _graph_gradients(self, original: Any, ys: Any, xs: Any, *args: Any, **kwargs: Any) -> Any:
        gradients = self._unheard(original, ys, xs, *args, **kwargs)
        self._report(None, ys, _pairs(gradients, xs))
        return gradients

    def _update(self, optimizer: Any, gradients: list[Any], variables: list[Any], apply: Callable[[Any], Any]) -> Any:
        self._applied(_pairs(gradients, variables))
        return apply(gradients)
