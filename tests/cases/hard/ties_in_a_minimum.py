"""The gradient of each point's distance to its nearest centre. Some distances tie, and round-off breaks the ties."""

import numpy as np
import tensorflow as tf


def inputs():
    rng = np.random.RandomState(1)
    return {
        "x": (rng.randint(0, 6, (64, 4)) / 7).astype(np.float32),
        "centres": (rng.randint(0, 6, (16, 4)) / 7).astype(np.float32),
    }


def step(x, centres):
    with tf.GradientTape() as tape:
        tape.watch(centres)
        squares = tf.reduce_sum(x * x, 1, keepdims=True) + tf.reduce_sum(centres * centres, 1)
        distances = squares - 2 * tf.matmul(x, centres, transpose_b=True)
        loss = tf.reduce_mean(tf.reduce_min(distances, 1))
    return {"loss": loss, "grad": tape.gradient(loss, centres)}
