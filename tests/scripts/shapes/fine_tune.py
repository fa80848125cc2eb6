"""Transfer learning from a Sequence: absl flags, a frozen base, class weights, a schedule, and a second phase."""
import math

import numpy as np
import tensorflow as tf
from absl import app, flags
from tensorflow.keras import layers

FLAGS = flags.FLAGS
flags.DEFINE_integer("batch_size", 8, "Images in a batch.")
flags.DEFINE_float("rate", 1e-2, "The first learning rate.")


class Photos(tf.keras.utils.Sequence):
    def __init__(self, count):
        super().__init__()
        self.x, self.y = np.random.rand(count, 8, 8, 3) * 255, np.random.randint(0, 3, count)
        self.order = np.arange(count)

    def __len__(self):
        return math.ceil(len(self.x) / FLAGS.batch_size)

    def __getitem__(self, index):
        chosen = self.order[index * FLAGS.batch_size : (index + 1) * FLAGS.batch_size]
        return self.x[chosen], self.y[chosen]

    def on_epoch_end(self):
        np.random.shuffle(self.order)


def main(_):
    base = tf.keras.Sequential([layers.Input((8, 8, 3)), layers.SeparableConv2D(4, 3), layers.BatchNormalization()])
    base.trainable = False
    inputs = tf.keras.Input((8, 8, 3))
    x = base(layers.Rescaling(1 / 127.5, offset=-1)(layers.RandomRotation(0.1)(inputs)), training=False)
    x = layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))
    model = tf.keras.Model(inputs, layers.Dense(3, activation="softmax", kernel_regularizer="l2")(x))

    schedule = tf.keras.optimizers.schedules.CosineDecay(FLAGS.rate, 20)
    model.compile(tf.keras.optimizers.AdamW(schedule, global_clipnorm=1.0), "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(Photos(30), epochs=5, validation_data=Photos(8), class_weight={0: 1.0, 1: 2.5, 2: 0.5})

    base.trainable = True
    model.compile(tf.keras.optimizers.RMSprop(1e-5), "sparse_categorical_crossentropy")
    model.fit(Photos(30), epochs=10, initial_epoch=5)


if __name__ == "__main__":
    app.run(main)
