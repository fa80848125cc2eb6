"""A healthy transformer block under mixed_bfloat16, with one step of Adam. Only round-off may differ."""

import numpy as np
import tensorflow as tf

L = tf.keras.layers


def inputs():
    rng = np.random.RandomState(1)
    return {"x": rng.randint(0, 50, (8, 12)), "y": rng.randint(0, 5, 8)}


def build():
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")
    tokens = tf.keras.Input((12,), dtype="int64")
    h = L.Embedding(50, 16)(tokens)
    h = L.LayerNormalization()(h + L.MultiHeadAttention(2, 8)(h, h))
    h = L.LayerNormalization()(h + L.Dense(16)(L.Dense(32, "gelu")(h)))
    logits = L.Dense(5, dtype="float32")(L.GlobalAveragePooling1D()(h))
    return {"net": tf.keras.Model(tokens, logits), "optimizer": tf.keras.optimizers.Adam(1e-4)}


def step(model, x, y):
    weights = model["net"].trainable_variables
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model["net"](x, training=True)))
    grads = [tf.convert_to_tensor(grad) for grad in tape.gradient(loss, weights)]
    model["optimizer"].apply_gradients([(grad, weights[number]) for number, grad in enumerate(grads)])
    return {"loss": loss, "grads": grads}
