"""A small tanh network learns a sine for 5,000 steps.

With and without tf.function the first losses differ in the last bit, and the last ones severalfold. Is that a mistake?
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

STEPS = 5000


def inputs() -> dict[str, Any]:
    x = np.linspace(0, 1, 200).reshape(-1, 1)
    return {"x": x.astype(np.float32), "target": np.sin(10 * np.pi * x).astype(np.float32)}


def build() -> Any:
    getattr(tf.keras.utils, "set_random_seed", tf.compat.v1.set_random_seed)(1)
    layers, model = tf.keras.layers, tf.Module()
    hidden = [layers.Dense(50, "tanh") for _ in range(3)]
    model.net = tf.keras.Sequential([layers.InputLayer((1,)), *hidden, layers.Dense(1)])
    model.optimizer = tf.keras.optimizers.Adam(1e-3)
    return model


def step(model: Any, x: Any, target: Any) -> dict[str, Any]:
    weights = model.net.trainable_variables
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model.net(x) - target))
    model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return {"loss": loss}
