"""Gradient matching: the gradient of a gradient is None, since the inner one is taken outside the outer tape."""
import tensorflow as tf

model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(3, "tanh"), tf.keras.layers.Dense(1)])
real = tf.random.normal((8, 4))
synthetic = tf.Variable(tf.random.normal((2, 4)))


def gradients(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(batch) ** 2)
    return tape.gradient(loss, model.trainable_variables)


def distance(ours, theirs):
    return tf.add_n([tf.reduce_sum((a - b) ** 2) for a, b in zip(ours, theirs)])


wanted, given = gradients(real), gradients(synthetic)
with tf.GradientTape() as outer:
    mismatch = distance(given, wanted)
print("outside:", outer.gradient(mismatch, synthetic))

with tf.GradientTape() as outer:
    mismatch = distance(gradients(synthetic), wanted)
print("nested:", outer.gradient(mismatch, synthetic))
