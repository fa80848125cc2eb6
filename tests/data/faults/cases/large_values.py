import numpy as np
import tensorflow as tf
from shop import SKEW, noise


def inputs():
    return {"x": noise(40, 50), "words": np.array([b"a\0", b"bc"], object)}


def step(x, words):
    return {"masked": tf.where(x > 0, x * SKEW, -1e9), "length": tf.strings.length(words)}
