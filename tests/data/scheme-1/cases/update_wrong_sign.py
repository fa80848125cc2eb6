"""In graph mode a tiny update has the wrong sign (injected). The first release called that round-off."""

import numpy as np
import tensorflow as tf


def inputs():
    return {"x": np.random.normal(size=(8, 4)).astype(np.float32)}


def build():
    return {"w": tf.Variable(np.random.normal(0, 0.2, (4, 6)).astype(np.float32))}


def step(model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x @ model["w"] - 1))
    rate = 2e-6 if tf.executing_eagerly() else -2e-6
    model["w"].assign_sub(rate * tf.sign(tape.gradient(loss, model["w"])))
    return {"loss": loss}
