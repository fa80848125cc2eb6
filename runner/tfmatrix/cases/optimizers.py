"""Small autoencoders of several widths, updated by Adam, Nadam and SGD for many steps.

A public report has these updates raise "Incompatible shapes: [8] vs. [0]" on tensorflow-macos 2.8.0 on an M1 only. We
have not reproduced that. Where it happens, the table shows an error that is confined to its platform and mode.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

STEPS = 100
WIDTHS = (4, 8)


def inputs() -> dict[str, Any]:
    return {"x": np.random.RandomState(0).random_sample((32, 16)).astype(np.float32)}


def autoencoder(width: int, optimizer: Any) -> Any:
    layers, pair = tf.keras.layers, tf.Module()
    pair.net = tf.keras.Sequential([layers.InputLayer((16,)), layers.Dense(width, "tanh"), layers.Dense(16, "sigmoid")])
    pair.optimizer = optimizer
    return pair


def build() -> dict[str, Any]:
    kinds = tf.keras.optimizers
    makers = {"adam": kinds.Adam, "nadam": kinds.Nadam, "sgd": lambda rate: kinds.SGD(rate, momentum=0.9)}
    return {f"{name}_{width}": autoencoder(width, make(1e-2)) for name, make in makers.items() for width in WIDTHS}


def step(model: dict[str, Any], x: Any) -> dict[str, Any]:
    losses = {}
    for name, pair in model.items():
        weights = pair.net.trainable_variables
        with tf.GradientTape() as tape:
            losses[name] = tf.reduce_mean(tf.square(pair.net(x) - x))
        pair.optimizer.apply_gradients(zip(tape.gradient(losses[name], weights), weights))
    return {"loss": losses}
