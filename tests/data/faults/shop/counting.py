"""The model and the length of a run, for a case that imports all of this file."""

import tensorflow as tf

STEPS = 5


def build():
    model = tf.Module()
    model.count = tf.Variable(0)
    return model
