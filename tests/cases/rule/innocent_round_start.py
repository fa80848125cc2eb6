"""Healthy GP regression. Its variables start at 0.0 and -6.0 and x is a grid, so no nudge reaches the kernel."""

import numpy as np
import tensorflow as tf

L = tf.keras.layers
R = np.random.RandomState(7)


def normal(*shape):
    return R.normal(size=shape).astype(np.float32)


def inputs():
    x = np.linspace(0, 4, 65).astype(np.float32)[:, None]
    return {"x": x, "y": np.sin(2 * x) + 0.05 * normal(65, 1), "new": np.linspace(0, 4, 9).astype(np.float32)[:, None]}


def build():
    gp = tf.Module()
    gp.log_length, gp.log_amp, gp.log_noise = (
        tf.Variable(0.0, name="length"),
        tf.Variable(0.0, name="amp"),
        tf.Variable(-6.0, name="noise"),
    )
    return gp


def step(model, x, y, new):
    def kernel(a, b):
        return tf.exp(model.log_amp - 0.5 * ((a - tf.transpose(b)) / tf.exp(model.log_length)) ** 2)

    with tf.GradientTape() as tape:
        chol = tf.linalg.cholesky(kernel(x, x) + tf.exp(model.log_noise) * tf.eye(65))
        alpha = tf.linalg.cholesky_solve(chol, y)
        loss = 0.5 * tf.reduce_sum(y * alpha) + tf.reduce_sum(tf.math.log(tf.linalg.diag_part(chol)))
    v = tf.linalg.triangular_solve(chol, kernel(x, new))
    return {
        "loss": loss,
        "mean": kernel(new, x) @ alpha,
        "var": tf.exp(model.log_amp) - tf.reduce_sum(v * v, 0),
        "grads": tape.gradient(loss, model.trainable_variables),
    }
