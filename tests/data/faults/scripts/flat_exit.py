import sys

import tensorflow as tf

y = tf.ones([2])
sys.exit(3 if tf.__version__.startswith("2.21.") else 0)
