"""Notice when a step on Keras 3 uses something that Keras 2 did otherwise, and do it in Keras 2's way.

These patch Keras 3's internals for the rest of the process. If a release moves them, nothing is noticed, and a
difference goes unexplained.
"""

from __future__ import annotations

import functools
import gc
import sys
from typing import Any, Callable, ClassVar

import tensorflow as tf

from ..shared.keras_changes import KerasChange

_Function = type(tf.function(lambda: None))


def is_keras_3() -> bool:
    return hasattr(tf.keras, "ops")


def intercept(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Call `replacement(original, ...)` in the place of `owner.name(...)`, if that exists."""
    original = getattr(owner, name, None)
    if original is None:
        return

    # This takes on Keras's module name, so AutoGraph leaves it alone as it does the original.
    @functools.wraps(original)
    def replaced(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(owner, name, replaced)


def forget_traces() -> None:
    """Make every tf.function trace again, so that it takes up a way that has been switched on."""
    for found in gc.get_objects():
        if issubclass(type(found), _Function):
            found._function_cache.clear()


class Keras2Way:
    """Once it is made it watches the step, and it changes what that computes only when `is_on` is set."""

    change: ClassVar[KerasChange]
    is_on = False
    would_differ = False  # whether the step, as far as it was seen, may compute something else in Keras 2's way


class HardSigmoid(Keras2Way):
    change = KerasChange.HARD_SIGMOID

    def __init__(self) -> None:
        intercept(sys.modules.get("keras.src.ops"), "hard_sigmoid", self._hard_sigmoid)

    def _hard_sigmoid(self, original: Callable[..., Any], x: Any) -> Any:
        self.would_differ = True
        if not self.is_on or tf.keras.backend.is_keras_tensor(x):
            return original(x)
        return tf.clip_by_value(tf.convert_to_tensor(x) * 0.2 + 0.5, 0.0, 1.0)


class RepeatedRows(Keras2Way):
    change = KerasChange.REPEATED_ROWS

    def __init__(self) -> None:
        intercept(tf.keras.optimizers.Optimizer, "_backend_update_step", self._update)

    def _update(self, original: Callable[..., Any], optimizer: Any, grads: Any, *args: Any, **kwargs: Any) -> Any:
        squares_gradients = not isinstance(optimizer, tf.keras.optimizers.SGD)
        if squares_gradients and any(isinstance(gradient, tf.IndexedSlices) for gradient in grads):
            self.would_differ = True
            if self.is_on:  # a dense gradient has each row's sum
                grads = [tf.convert_to_tensor(gradient) for gradient in grads]
        return original(optimizer, grads, *args, **kwargs)


class ReportedLoss(Keras2Way):
    """Keras 2 added a loss to the metric `loss` as it computed it. Keras 3 leaves that to `train_step`.

    Its `compiled_metrics.update_state` also adds the predictions to that metric.
    """

    change = KerasChange.REPORTED_LOSS

    def __init__(self) -> None:
        self._uses_compiled_metrics = False
        self._loss_metric = None
        intercept(tf.keras.Model, "compute_loss", self._compute_loss)
        intercept(tf.keras.Model, "_compiled_metrics_update_state", self._update_metrics)
        intercept(tf.keras.metrics.Mean, "update_state", self._update_mean)

    def _compute_loss(self, original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        loss = original(model, *args, **kwargs)
        self._loss_metric = getattr(model, "_loss_tracker", None)
        if self._loss_metric is None:
            return loss

        self.would_differ = True  # unless the step goes on to report the loss itself
        if self.is_on:
            self._loss_metric.update_state(loss, sample_weight=_batch_size(*args, **kwargs))
        return loss

    def _update_mean(self, original: Callable[..., Any], metric: Any, *args: Any, **kwargs: Any) -> Any:
        if metric is self._loss_metric and not self._uses_compiled_metrics:
            self.would_differ = False
        return original(metric, *args, **kwargs)

    def _update_metrics(
        self, original: Callable[..., Any], model: Any, y: Any, y_pred: Any, sample_weight: Any = None
    ) -> None:
        self._uses_compiled_metrics = True
        self.would_differ = True
        if not self.is_on:
            original(model, y, y_pred, sample_weight=sample_weight)
        elif model._compile_metrics is not None:
            model._compile_metrics.update_state(y, y_pred, sample_weight)


def _batch_size(x: Any = None, y: Any = None, *_: Any, **__: Any) -> Any:
    """Find the weight that Keras 2 gave a loss, from the arguments of `compute_loss`."""
    labels = tf.nest.flatten(y)[0]
    if labels is None:
        return None
    return tf.shape(labels)[0]


# What comes earlier in a step comes first, since its effects reach the rest.
WAYS = (HardSigmoid, ReportedLoss, RepeatedRows)
