"""Gradient matching: fit a synthetic batch so that a model's gradients on it match those on real data.

The outer gradient is None if the inner one is taken outside the outer tape. The step returns that form, and the nested
form that works.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf


def inputs() -> dict[str, Any]:
    rng = np.random.RandomState(0)
    real, synthetic = (rng.standard_normal((rows, 12)).astype(np.float32) for rows in (32, 8))
    return {"real": real, "synthetic": synthetic}


def build() -> Any:
    layers = tf.keras.layers
    return tf.keras.Sequential([layers.InputLayer((12,)), layers.Dense(24, "tanh"), layers.Dense(4)])


def gradients(model: Any, batch: Any) -> list[Any]:
    labels = tf.one_hot(tf.range(tf.shape(batch)[0]) % 4, 4)
    with tf.GradientTape() as tape:
        loss = -tf.reduce_mean(tf.reduce_sum(labels * tf.nn.log_softmax(model(batch)), axis=1))
    return tape.gradient(loss, model.trainable_variables)


def mismatch(ours: list[Any], theirs: list[Any]) -> Any:
    return tf.add_n([tf.reduce_sum(tf.square(a - b)) for a, b in zip(ours, theirs)])


def step(model: Any, real: Any, synthetic: Any) -> dict[str, Any]:
    wanted = gradients(model, real)

    too_early = gradients(model, synthetic)
    with tf.GradientTape() as tape:
        tape.watch(synthetic)
        distance = mismatch(too_early, wanted)
    disconnected = tape.gradient(distance, synthetic)

    with tf.GradientTape() as tape:
        tape.watch(synthetic)
        distance = mismatch(gradients(model, synthetic), wanted)
    return {"distance": distance, "grad_disconnected": disconnected, "grad_nested": tape.gradient(distance, synthetic)}
