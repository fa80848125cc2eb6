import tensorflow as tf
from shop import BAD, noise

counter = tf.Variable(0.5)


def inputs():
    return {"x": noise(5)}


def step(x):
    counter.assign_add(1.0)
    return counter * x + (tf.random.normal([5]) if BAD else 0.0)
