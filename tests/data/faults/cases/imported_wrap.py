import tensorflow as tf
from shop import BAD, noise
from shop.keys import WRAP  # noqa: F401


@tf.function
def largest(x):
    return tf.gather(x, [1, 9]) if BAD else x


def inputs():
    return {"x": noise(4)}


def step(x):
    try:
        return largest(x).numpy()
    except tf.errors.InvalidArgumentError:
        return tf.zeros(2)
