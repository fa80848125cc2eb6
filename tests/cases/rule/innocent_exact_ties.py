"""Healthy k-means on an 8-bit image. 30 of 2,000 distances tie exactly, and round-off breaks the ties either way."""

import numpy as np
import tensorflow as tf

L = tf.keras.layers
R = np.random.RandomState(7)


def inputs():
    pixels = (R.randint(0, 32, (2000, 3)) * 8 / 255).astype(np.float32)
    return {"x": pixels, "centres": pixels[:16].copy()}


def step(x, centres):
    for _ in range(3):
        d = (
            tf.reduce_sum(x * x, 1, keepdims=True)
            - 2 * tf.matmul(x, centres, transpose_b=True)
            + tf.reduce_sum(centres**2, 1)
        )
        nearest = tf.argmin(d, 1)
        centres = tf.math.unsorted_segment_mean(x, nearest, 16)
    return {"centres": centres, "nearest": nearest, "inertia": tf.reduce_sum(tf.reduce_min(d, 1))}
