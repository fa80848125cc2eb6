"""Autodiff against the closed formula for softmax, in a session."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
x = tf.placeholder(tf.float32, [16, 5, 5])
g = tf.placeholder(tf.float32, [16, 5, 5])
s = tf.nn.softmax(x)
auto = tf.gradients(s, x, g)[0]
formula = (g - tf.reduce_sum(g * s, axis=-1, keepdims=True)) * s

with tf.Session() as sess:
    a, b = sess.run([auto, formula], {x: np.random.rand(16, 5, 5), g: np.random.rand(16, 5, 5)})
print(np.array_equal(a, b))
print(a[0, 0], b[0, 0])
