"""The fault of ../leaky_slope_above_one.py in the fourth of six layers. Two ops show it: Mul and Maximum."""

import numpy as np
import tensorflow as tf

L = tf.keras.layers


class Boost(L.Layer):
    def call(self, x):
        return tf.maximum(x, 3.0 * x)


def inputs():
    return {"x": np.random.normal(size=(16, 20)).astype(np.float32), "y": np.random.randint(0, 4, 16)}


def build():
    return tf.keras.Sequential(
        [
            tf.keras.Input((20,)),
            L.Dense(32, "relu"),
            L.LayerNormalization(),
            L.Dense(32),
            Boost(),
            L.Dense(16, "tanh"),
            L.Dense(4),
        ]
    )


def step(model, x, y):
    logits = model(x)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
    return {"logits": logits, "loss": loss}
