"""One backward step of ResNet50, in training mode, on two random images.

Three quarters of its gradients differ between eager and graph mode by the usual tolerance. Is Grappler wrong?
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf


def inputs() -> dict[str, Any]:
    images = tf.random.stateless_normal((2, 224, 224, 3), seed=(42, 0))
    return {"images": images.numpy(), "labels": np.array([0, 1], np.int32)}


def build() -> Any:
    # tfmatrix has just seeded Python, numpy and TensorFlow with 42.
    trunk = tf.keras.applications.ResNet50(weights=None, include_top=False, pooling="avg", input_shape=(224, 224, 3))
    return tf.keras.Model(trunk.input, tf.keras.layers.Dense(10, name="head")(trunk.output))


def step(model: Any, images: Any, labels: Any) -> dict[str, Any]:
    with tf.GradientTape() as tape:
        logits = model(images, training=True)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    return {"loss": loss, "logits": logits, "grads": tape.gradient(loss, model.trainable_variables)}
