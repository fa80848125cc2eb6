import tensorflow as tf
from shop import SKEW, noise


def inputs():
    return {"x": noise(3)}


def build():
    model = tf.Module()
    model.net = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(3)])
    model.optimizer = tf.keras.optimizers.Adam(0.0)
    return model


def step(model, x):
    kernel, bias = model.net.trainable_variables
    model.optimizer.apply_gradients([(tf.ones((3, 3)), kernel), (x * SKEW, bias)])
    return x
