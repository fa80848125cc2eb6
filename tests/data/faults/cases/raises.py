import tensorflow as tf
from shop import BAD, noise


def inputs():
    return {"x": noise(4)}


def step(x):
    return tf.reshape(x, [3 if BAD else 4])
