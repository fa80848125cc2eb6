"""float16 with loss scaling, under a distribution strategy, from a Python generator."""
import numpy as np
import tensorflow as tf
from tensorflow import keras

for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, True)
keras.mixed_precision.set_global_policy("mixed_float16")
strategy = tf.distribute.MirroredStrategy()


def batches(size):
    while True:
        yield np.random.rand(size, 10), keras.utils.to_categorical(np.random.randint(0, 4, size), 4)


with strategy.scope():
    model = keras.Sequential([keras.Input((10,)), keras.layers.Dense(16, activation="tanh"), keras.layers.Dense(4),
                              keras.layers.Activation("softmax", dtype="float32")])
    model.compile(keras.optimizers.SGD(0.1, momentum=0.9, nesterov=True), "categorical_crossentropy", metrics=["accuracy"])
model.fit(batches(16 * strategy.num_replicas_in_sync), steps_per_epoch=50, epochs=4)
