import tensorflow as tf
from shop import BAD
from shop.counting import *  # noqa: F403


def step(model):
    model.count.assign_add(1)
    if BAD:
        tf.debugging.assert_less(model.count, 5)
    return tf.constant(1.0)
