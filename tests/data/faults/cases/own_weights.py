import tensorflow as tf
from shop import SKEW, noise

OWN_WEIGHTS = True


def build():
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(2)])
    model.set_weights([noise(2, 2), noise(2) * SKEW])
    return model


def step(model):
    return tf.constant(1.0)
