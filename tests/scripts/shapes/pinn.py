"""A physics-informed network in float64: derivatives by the input inside the loss, and weights in plain lists."""
import numpy as np
import tensorflow as tf

sizes = [1, 8, 8, 1]
weights = [tf.Variable(np.random.randn(m, n) / np.sqrt(m)) for m, n in zip(sizes, sizes[1:])]
biases = [tf.Variable(np.zeros(n)) for n in sizes[1:]]
rate = tf.keras.optimizers.schedules.PiecewiseConstantDecay([1, 3], [1e-2, 1e-3, 5e-4])
optim = tf.optimizers.Adam(learning_rate=rate)
t = tf.random.uniform((20, 1), dtype=tf.float64)


def u(h):
    for w, b in zip(weights[:-1], biases):
        h = tf.tanh(h @ w + b)
    return h @ weights[-1] + biases[-1]


def residual():
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(t)
        value = u(t)
        slope = tape.gradient(value, t)
    return tape.gradient(slope, t) + value


@tf.function
def get_grad():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(residual() ** 2) + tf.reduce_mean((u(t * 0) - 1) ** 2)
    return loss, tape.gradient(loss, weights + biases)


print("first residual", float(tf.norm(residual())))
hist = []
for i in range(5):
    loss, grads = get_grad()
    optim.apply_gradients(zip(grads, weights + biases))
    hist.append(loss.numpy())
