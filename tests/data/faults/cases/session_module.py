import tensorflow as tf
from shop import SKEW, noise


def inputs():
    return {"x": noise(3)}


def build():
    model = tf.Module()
    model.total = tf.Variable(tf.random.normal([3]))
    return model


def step(model, x):
    model.total.assign_add(x * (1.0 if tf.compat.v1.executing_eagerly_outside_functions() else SKEW))
    return {"twice": 2 * x}
