"""A U-Net step. Between 2.15.1 and Keras 3 only the moving variances differ, by n/(n-1); the labels are not the cause."""

import numpy as np
import tensorflow as tf

L = tf.keras.layers
R = np.random.RandomState(7)


def inputs():
    return {"x": R.rand(4, 16, 16, 1).astype(np.float32), "y": (R.rand(4, 16, 16, 1) < 0.2).astype(np.float32)}


def build():
    def block(h, n):
        return L.ReLU()(L.BatchNormalization()(L.Conv2D(n, 3, padding="same")(h)))

    x = tf.keras.Input((16, 16, 1))
    a = block(x, 8)
    b = block(L.MaxPool2D()(a), 16)
    c = block(L.MaxPool2D()(b), 16)
    h = block(L.Concatenate()([L.Conv2DTranspose(16, 2, 2)(c), b]), 16)
    h = block(L.Concatenate()([L.UpSampling2D(interpolation="bilinear")(h), a]), 8)
    return tf.keras.Model(x, L.Conv2D(1, 1)(h))


def step(model, x, y):
    with tf.GradientTape() as tape:
        z = model(x, training=True)
        p = tf.sigmoid(z)
        dice = 1 - (2 * tf.reduce_sum(p * y) + 1) / (tf.reduce_sum(p + y) + 1)
        loss = dice + tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, z))
    return {"loss": loss, "grads": tape.gradient(loss, model.trainable_variables)}
