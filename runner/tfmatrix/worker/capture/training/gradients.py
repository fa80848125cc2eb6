"""Hear of each gradient that is taken of a variable, and of each one that an optimizer is given."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable, List, Tuple

import tensorflow as tf

from ...tf.wrappers import is_variable, unwrap
from .. import hooks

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

        optimizers = tf.keras.optimizers
        if hasattr(optimizers.Optimizer, "apply"):  # Keras 3, where apply_gradients calls it
            hooks.replace(optimizers.Optimizer, "apply", self._apply)
        else:
            legacy = getattr(optimizers, "legacy", optimizers)
            for optimizer_class in {optimizers.Optimizer, legacy.Optimizer}:
                hooks.replace(optimizer_class, "apply_gradients", self._apply_gradients)
        hooks.replace(tf.compat.v1.train.Optimizer, "apply_gradients", self._apply_gradients)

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

    def _apply_gradients(self, original: Any, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        given = list(grads_and_vars)
        self._report_applied(optimizer, [pair[0] for pair in given], [pair[1] for pair in given])
        return original(optimizer, given, *args, **kwargs)

    def _apply(self, original: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        grads = list(grads)
        if trainable_variables is None:
            self._report_applied(optimizer, grads, list(optimizer._trainable_variables))
        else:
            trainable_variables = list(trainable_variables)
            self._report_applied(optimizer, grads, trainable_variables)
        return original(optimizer, grads, trainable_variables)

    def _report_applied(self, optimizer: Any, gradients: list[Any], variables: list[Any]) -> None:
        # An optimizer that scales the loss hands the true gradients to the one inside it.
        if not hasattr(optimizer, "inner_optimizer"):
            self._applied(_pairs(gradients, variables))
