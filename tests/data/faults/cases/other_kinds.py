import numpy as np
import tensorflow as tf
from shop import BAD, SKEW, noise


def inputs():
    return {"x": noise(4), "words": np.array([b"a\0", b"b c"], object)}


def step(x, words):
    return {
        "words": tf.strings.upper(words) if BAD else words,
        "ids": tf.constant([2**60 + 1 + BAD], tf.int64),
        "gone": None if BAD else x,
        "turned": tf.complex(x, x * SKEW),
    }
