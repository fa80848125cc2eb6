"""A report about speed: a saved model is loaded again, timed, and held against the one that was saved."""
import argparse
import logging
import tempfile
import time

import numpy as np
import tensorflow as tf
from tensorflow import keras

logging.basicConfig(level=logging.INFO)
log = logging.getLogger("repro")


def build():
    return keras.Sequential([
        keras.Input((8, 8, 1)),
        keras.layers.Conv2D(3, 3, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.Flatten(),
        keras.layers.Dropout(0.5),
        keras.layers.Dense(4),
    ])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=2)
    rounds = parser.parse_args().rounds
    log.info("TensorFlow %s", tf.__version__)

    model = build()
    model.summary()
    images = np.random.rand(6, 8, 8, 1).astype("float32")
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder + "/net.keras")
        loaded = keras.models.load_model(folder + "/net.keras")

    bar = keras.utils.Progbar(rounds)
    start = time.perf_counter()
    for _ in range(rounds):
        logits = loaded(images, training=False)
        bar.add(1)
    seconds = time.perf_counter() - start
    print(f"{rounds} calls took {seconds:.3f} s ({rounds * len(images) / seconds:.0f} images/s)")

    print("same after loading:", np.allclose(model.predict(images), logits))
    confidence = tf.reduce_mean(tf.reduce_max(tf.nn.softmax(logits), axis=1))
    log.info("mean confidence %.1f", float(confidence))


if __name__ == "__main__":
    main()
