"""The same seed and the same network, trained with and without tf.function, end with different losses."""
import numpy as np
import tensorflow as tf

x = np.linspace(0, 1, 200, dtype=np.float32).reshape(-1, 1)
y = np.sin(10 * np.pi * x)


def train(use_function, steps=5000):
    tf.keras.utils.set_random_seed(1)
    hidden = [tf.keras.layers.Dense(50, activation="tanh") for _ in range(3)]
    model = tf.keras.Sequential([*hidden, tf.keras.layers.Dense(1)])
    optimizer = tf.keras.optimizers.Adam(1e-3)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
        return loss

    if use_function:
        step = tf.function(step)
    for i in range(steps):
        loss = step()
        if i % 1000 == 0:
            print(f"step {i}: loss {loss.numpy():.12f}")


train(use_function=False)
train(use_function=True)
