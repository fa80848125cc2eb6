"""TensorFlow 1: placeholders and a session."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
x, y = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None, 1])
W = tf.Variable(tf.random_normal([3, 1]))
cost = tf.reduce_mean(tf.square(tf.matmul(x, W) - y))
train_op = tf.train.GradientDescentOptimizer(0.1).minimize(cost)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(20):
        _, c = sess.run([train_op, cost], feed_dict={x: np.random.rand(8, 3), y: np.random.rand(8, 1)})
print(c)
