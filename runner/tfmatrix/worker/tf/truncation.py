"""Find out whether a mode cuts its bfloat16 matrix products short, as TensorFlow's own kernel does without oneDNN.

Rounding errs both ways, but cutting off always shrinks a value. Over many layers, that is a difference which stays.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from ..shared.scheme import Array

_SIDE = 64  # large enough for the kernel that a layer would get
# Each value of the product is 1 and this much of bfloat16's spacing. Rounding takes it up, and cutting off down to 1.
_SMALL_TERM = 0.75 * 2.0**-7


def _multiply(left: Any, right: Any) -> Any:
    return tf.matmul(tf.cast(left, tf.bfloat16), tf.cast(right, tf.bfloat16))


def truncates_products(evaluate: Callable[..., Array]) -> bool:
    """Try one product with a runner's `evaluate`."""
    left = np.zeros((_SIDE, _SIDE), np.float32)
    left[:, :2] = (1, _SMALL_TERM)
    product = evaluate(_multiply, left, np.ones_like(left))
    return bool(product.astype(np.float32).max() == 1)
