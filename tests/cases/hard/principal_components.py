"""Projections on singular vectors and eigenvectors, and a QR factor. Each may be negated: both signs are right."""

import numpy as np
import tensorflow as tf


def inputs():
    return {"x": np.random.RandomState(3).normal(0, 1, (12, 5)).astype(np.float32)}


def step(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        _, _, v = tf.linalg.svd(x)
        projected = x @ v[:, :3]
        loss = tf.reduce_mean(tf.sin(projected))
    _, axes = tf.linalg.eigh(tf.matmul(x, x, transpose_a=True))
    q, r = tf.linalg.qr(x)
    return {"projected": projected, "grad": tape.gradient(loss, x), "rotated": x @ axes, "q": q, "r": r}
