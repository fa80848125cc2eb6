import os

import tensorflow as tf
from shop import BAD


def step():
    if BAD:
        os.abort()
    return tf.constant(1)
