"""A healthy step with dropout, which scheme 1 switches off, and a round temperature, which it does not push."""

import numpy as np
import tensorflow as tf


def inputs():
    return {"x": np.random.normal(size=(8, 4)).astype(np.float32)}


def build():
    layers = [tf.keras.layers.Dense(6, "tanh"), tf.keras.layers.Dropout(0.5), tf.keras.layers.Dense(2)]
    return {
        "net": tf.keras.Sequential([tf.keras.Input((4,)), *layers]),
        "temperature": tf.Variable(1.0),
        "optimizer": tf.keras.optimizers.Adam(),
    }


def step(model, x):
    weights = model["net"].trainable_variables
    with tf.GradientTape() as tape:
        y = model["net"](x, training=True) / model["temperature"]
        loss = tf.reduce_mean(tf.square(y - 1))
    model["optimizer"].apply(tape.gradient(loss, weights), weights)
    return {"loss": loss, "y": y}
