"""Keras 3's Adam squares a repeated token's gradients before it sums them. Against 2.15.1 the gradients agree and the update does not."""

import numpy as np
import tensorflow as tf

WRAP = False
L = tf.keras.layers


def inputs():
    return {
        "tokens": np.array([[1, 2, 3, 0, 0, 0], [2, 2, 0, 0, 0, 0], [3, 1, 2, 1, 0, 0], [1, 0, 0, 0, 0, 0]], np.int32)
    }


def build():
    source, target = (tf.keras.Input((6,), dtype="int32") for _ in range(2))
    _, *state = L.LSTM(8, return_state=True)(L.Embedding(4, 8, mask_zero=True)(source))
    decoded = L.LSTM(8, return_sequences=True)(L.Embedding(4, 8, mask_zero=True)(target), initial_state=state)
    model = tf.keras.Model([source, target], L.Dense(4, activation="softmax")(decoded))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def step(model, tokens):
    return model.fit([tokens, tokens], tokens, epochs=1, shuffle=False, verbose=0).history
