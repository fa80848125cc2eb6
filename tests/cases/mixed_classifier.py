"""A small classifier under the mixed_bfloat16 policy, on a batch of 4. Its float32 outputs carry 16-bit round-off,
which a nudge of 1e-4 hardly reshuffles. Nothing is wrong: only round-off may differ."""

import numpy as np
import tensorflow as tf


def inputs():
    rng = np.random.RandomState(3)
    return {
        "x": rng.normal(0, 1, (4, 8)).astype(np.float32),
        "y": rng.randint(0, 3, 4).astype(np.int32),
    }


def build():
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
    L, rng = tf.keras.layers, np.random.RandomState(0)
    model = tf.keras.Sequential([tf.keras.Input((8,)), L.Dense(16, "gelu"), L.Dense(3)])
    for v in model.trainable_variables:
        if len(v.shape) > 1:
            v.assign(rng.normal(0, np.prod(tuple(v.shape)[:-1]) ** -0.5, tuple(v.shape)).astype(np.float32))
    return model


def step(model, x, y):
    with tf.GradientTape() as tape:
        z = tf.cast(model(x, training=True), tf.float32)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, z))
    return {"loss": loss, "grads": tape.gradient(loss, model.trainable_variables)}
