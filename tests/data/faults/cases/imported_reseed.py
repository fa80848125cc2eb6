import tensorflow as tf
from shop import SKEW, noise
from shop.keys import RESEED  # noqa: F401


def inputs():
    return {"x": noise(5)}


def step(x):
    return (x + tf.random.normal([5])) * SKEW
