import tensorflow as tf
from shop import SKEW, noise

RESEED = True


def inputs():
    return {"x": noise(5)}


def step(x):
    return (x + tf.random.normal([5])) * SKEW
