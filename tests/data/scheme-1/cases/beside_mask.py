"""In graph mode one score beside a mask is off by 0.05 (injected). The first release called that round-off."""

import numpy as np
import tensorflow as tf


def inputs():
    return {"q": np.random.normal(size=(48, 4)).astype(np.float32)}


def step(q):
    scores = tf.where(np.tri(48, dtype=bool), tf.matmul(q, q, transpose_b=True) / 2, -1e9)
    if not tf.executing_eagerly():
        scores = tf.tensor_scatter_nd_add(scores, [[40, 7]], [0.05])
    return {"scores": scores}
