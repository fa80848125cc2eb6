"""The gradient of a softmax, by autodiff and by the closed formula.

The two are not exactly equal. Which is right?
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

SAME = [("autodiff", "formula")]


def inputs() -> dict[str, Any]:
    logits, upstream = np.random.RandomState(0).random_sample((2, 160, 50, 50)).astype(np.float32)
    return {"logits": logits, "upstream": upstream}


def step(logits: Any, upstream: Any) -> dict[str, Any]:
    with tf.GradientTape() as tape:
        tape.watch(logits)
        s = tf.nn.softmax(logits)
    autodiff = tape.gradient(s, logits, upstream) if tf.executing_eagerly() else tf.gradients(s, logits, upstream)[0]
    return {"autodiff": autodiff, "formula": (upstream - tf.reduce_sum(upstream * s, -1, keepdims=True)) * s}


def reference(logits: Any, upstream: Any) -> dict[str, Any]:
    s = np.exp(logits.astype(np.float64))
    s /= s.sum(-1, keepdims=True)
    gradient = (upstream - (upstream * s).sum(-1, keepdims=True)) * s
    return {"autodiff": gradient, "formula": gradient}
