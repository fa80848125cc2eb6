"""A Sequential that its first batch builds."""
import numpy as np
import tensorflow as tf

x = np.random.normal(size=(24, 3)).astype("float32")
model = tf.keras.Sequential([tf.keras.layers.Dense(4, activation="tanh"), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(x, x[:, :1] * 2, batch_size=8, verbose=0)
