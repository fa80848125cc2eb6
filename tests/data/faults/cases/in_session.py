import tensorflow as tf
from shop import SKEW, noise


def inputs():
    return {"x": noise(6)}


def step(x):
    return {"y": x if tf.executing_eagerly() else x * SKEW, "nothing": None}
