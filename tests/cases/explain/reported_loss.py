"""A train_step written for Keras 2 reports another loss on Keras 3. The layers, gradients and update agree."""

import numpy as np
import tensorflow as tf
from tensorflow import keras

WRAP = False


class Trainer(keras.Model):
    def train_step(self, batch):
        x, y = batch
        with tf.GradientTape() as tape:
            guess = self(x, training=True)
            loss = self.compiled_loss(y, guess)
        self.optimizer.apply_gradients(zip(tape.gradient(loss, self.trainable_variables), self.trainable_variables))
        self.compiled_metrics.update_state(y, guess)
        return {metric.name: metric.result() for metric in self.metrics}


def inputs():
    return {
        "x": np.random.normal(size=(16, 4)).astype(np.float32),
        "y": np.random.normal(size=(16, 1)).astype(np.float32),
    }


def build():
    x = keras.Input((4,))
    model = Trainer(x, keras.layers.Dense(1)(x))
    model.compile(optimizer="sgd", loss="mse")
    return model


def step(model, x, y):
    return model.fit(x, y, epochs=2, shuffle=False, verbose=0).history
