"""A confident classifier's cross-entropy, written by hand. Nothing is wrong: only round-off may differ."""

import numpy as np
import tensorflow as tf


def inputs():
    labels = np.eye(10, dtype=np.float32)[np.arange(64) % 10]
    noise = np.random.RandomState(3).normal(0, 1, (64, 10)).astype(np.float32)
    return {"z": noise + 18 * labels, "y": labels}


def step(z, y):
    with tf.GradientTape() as tape:
        tape.watch(z)
        loss = -tf.reduce_mean(tf.reduce_sum(y * tf.nn.log_softmax(z), 1))
    return {"loss": loss, "grad": tape.gradient(loss, z)}
