import tensorflow as tf

y = tf.random.normal([8]) if tf.__version__.startswith("2.21.") else tf.ones([8])
