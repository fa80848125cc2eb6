import tensorflow as tf
from shop import SKEW, noise

STEPS = 6


def inputs():
    return {"x": noise(4, 3)}


def build():
    model = tf.Module()
    model.net = tf.keras.Sequential([tf.keras.layers.Dense(3, "tanh"), tf.keras.layers.Dense(1)])
    model.optimizer = tf.keras.optimizers.SGD(0.1 * SKEW, momentum=0.9)
    return model


def step(model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model.net(x) - 1))
    weights = model.net.trainable_variables
    model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
