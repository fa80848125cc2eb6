"""Get between a step and each optimizer that it gives gradients to, in Keras 2, Keras 3 and TF1 alike."""

from __future__ import annotations

from typing import Any, Callable, List

import tensorflow as tf

from . import hooks

# It is given the optimizer, the gradients, their variables, and a function that applies a list of gradients to those.
Around = Callable[[Any, List[Any], List[Any], Callable[[List[Any]], Any]], Any]


def intercept(around: Around) -> None:
    """Have each update go through `around`, for the rest of the process."""

    def hand_over(optimizer: Any, gradients: list[Any], variables: list[Any], apply: Callable[[Any], Any]) -> Any:
        if hasattr(optimizer, "inner_optimizer"):  # it scales the loss, and hands the true gradients to that one
            return apply(gradients)
        return around(optimizer, gradients, variables, apply)

    def apply_pairs(original: Any, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        given = list(grads_and_vars)
        variables = [pair[1] for pair in given]

        def apply(gradients: list[Any]) -> Any:
            return original(optimizer, list(zip(gradients, variables)), *args, **kwargs)

        return hand_over(optimizer, [pair[0] for pair in given], variables, apply)

    def apply_lists(original: Any, optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        named = None if trainable_variables is None else list(trainable_variables)
        variables = list(optimizer._trainable_variables) if named is None else named
        return hand_over(optimizer, list(grads), variables, lambda gradients: original(optimizer, gradients, named))

    optimizers = tf.keras.optimizers
    if hasattr(optimizers.Optimizer, "apply"):  # Keras 3, where apply_gradients calls it
        hooks.replace(optimizers.Optimizer, "apply", apply_lists)
    else:
        legacy = getattr(optimizers, "legacy", optimizers)
        for optimizer_class in {optimizers.Optimizer, legacy.Optimizer}:
            hooks.replace(optimizer_class, "apply_gradients", apply_pairs)
    hooks.replace(tf.compat.v1.train.Optimizer, "apply_gradients", apply_pairs)
