"""Outside eager mode the left singular vectors are negated, and the right ones are not (injected)."""

import numpy as np
import tensorflow as tf


def inputs():
    return {"x": np.random.RandomState(3).normal(0, 1, (12, 8)).astype(np.float32)}


def step(x):
    s, u, v = tf.linalg.svd(x)
    return {"s": s, "u": u if tf.executing_eagerly() else -u, "v": v}
