"""Faulty: in graph mode the fine-tuning update has the wrong sign."""

import numpy as np
import tensorflow as tf

L = tf.keras.layers
R = np.random.RandomState(7)


def normal(*shape):
    return R.normal(size=shape).astype(np.float32)


def xent(y, logits):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, tf.cast(logits, tf.float32)))


def mlp(sizes, act, name=None):
    hidden = [L.Dense(n, act) for n in sizes[1:-1]]
    return tf.keras.Sequential([tf.keras.Input((sizes[0],)), *hidden, L.Dense(sizes[-1])], name=name)


def faulty():
    return not tf.executing_eagerly()


def inputs():
    return {"x": normal(32, 16), "y": R.randint(0, 10, 32)}


def build():
    net = mlp([16, 64, 10], "gelu")
    net.set_weights([0.1 * normal(*w.shape) for w in net.get_weights()])
    return net


def step(model, x, y):
    t = 1
    with tf.GradientTape() as tape:
        loss = xent(y, model(x))
    for v, g in zip(model.trainable_variables, tape.gradient(loss, model.trainable_variables)):
        v.assign_sub(
            (-2e-6 if faulty() else 2e-6) * (0.1 * g / (1 - 0.9**t)) / (tf.sqrt(0.001 * g * g / (1 - 0.999**t)) + 1e-7)
        )
    return {"loss": loss}
