import tensorflow as tf
from shop import BAD, SKEW, noise


def inputs():
    return {"x": noise(4), "half": noise(2, 2).astype(tf.bfloat16.as_numpy_dtype)}


def step(x, half):
    ragged = tf.RaggedTensor.from_row_lengths(x * SKEW, [1, 3])
    wider = tf.cast(half, tf.float32) if BAD else half
    return [ragged, tf.math.top_k(x * SKEW, 2), tf.sparse.from_dense(x), wider, *([x] if BAD else [])]
