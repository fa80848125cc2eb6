"""A script with "quotes" and a \\ in it."""

import sys

import tensorflow as tf

y = tf.range(4.0) * (1.5 if tf.__version__.startswith("2.21.") else 1.0)
more = {"a": [1, 2.5]}
if __name__ == "__main__":
    sys.exit(0)
