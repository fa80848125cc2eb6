"""An image-to-image network with an L1 loss. Nothing is wrong: only round-off may differ."""

import numpy as np
import tensorflow as tf


def inputs():
    rng = np.random.RandomState(3)
    return {
        "x": rng.uniform(0, 1, (4, 48, 48, 3)).astype(np.float32),
    }


def build():
    L, rng = tf.keras.layers, np.random.RandomState(1)
    model = tf.keras.Sequential(
        [tf.keras.Input((48, 48, 3)), L.Conv2D(8, 3, padding="same", activation="relu"), L.Conv2D(3, 3, padding="same")]
    )
    for v in model.trainable_variables:
        if len(v.shape) > 1:
            v.assign(rng.normal(0, np.prod(tuple(v.shape)[:-1]) ** -0.5, tuple(v.shape)).astype(np.float32))
    return model


def step(model, x):
    with tf.GradientTape() as tape:
        z = tf.cast(model(x, training=True), tf.float32)
        loss = tf.reduce_mean(tf.abs(z - x))
    return {"loss": loss, "grads": tape.gradient(loss, model.trainable_variables)}
