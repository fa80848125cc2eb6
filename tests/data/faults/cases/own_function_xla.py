import tensorflow as tf
from shop import BAD, noise

WRAP = False


@tf.function
def largest(x):
    return tf.gather(x, [1, 9]) if BAD else x


def inputs():
    return {"x": noise(4)}


def step(x):
    try:
        return largest(x)
    except tf.errors.InvalidArgumentError:
        return tf.zeros(2)
