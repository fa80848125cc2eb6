import numpy as np
import tensorflow as tf
from shop import BAD


def inputs():
    return {"x": np.array([[2.0, -0.5, 1.0, -7.0]], np.float32)}


def step(x):
    return tf.argmin(tf.nn.relu(x), axis=1) if BAD else x
