"""Replace TensorFlow's random ops with a hash, which gives the same numbers in every mode and version.

Seeds would not do: each version derives its ops' seeds in another way, and XLA has a generator of its own.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import math
import sys
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import nn as nn_module
from tensorflow.python.ops import nn_ops

WORD_MASK = 0xFFFFFFFF
GRID_COLUMNS = 1021


def first_state(name: str, is_off: bool) -> Any:
    """Start a stream of numbers. It holds its count of draws and of values, two keys, and a mask that turns it off."""
    keys = np.frombuffer(hashlib.sha256(name.encode()).digest()[:8], "<u4")
    return np.array([0, 0, *keys, WORD_MASK if is_off else 0], np.int64)


def scrambled(words: Any) -> Any:
    """Hash 32-bit words. They are held in int64, so that nothing overflows. The top bits are the good ones."""
    folded = tf.bitwise.bitwise_xor(words, tf.bitwise.right_shift(words, 16))
    return tf.bitwise.bitwise_and(folded * 0x45D9F3B, WORD_MASK)


def draw_words(source: Any, shape: Any) -> Any:
    """Draw a 32-bit word for each place of a shape. A stream that is off gives the largest word everywhere."""
    whole_shape = shape
    if source.repeats_rows:
        shape = shape[1:]
    size = tf.reduce_prod(tf.cast(shape, tf.int64))

    state = source.state
    if source.moves_on:
        state = state.assign_add(tf.stack([1, size, 0x9E3779B1, 0x85EBCA77, 0]))
    _, _, first_key, second_key, off_mask = tf.unstack(tf.convert_to_tensor(state))

    # Hashing each place would be slow. So the places form a grid, and each takes its row's hash times its column's.
    lines = tf.range(GRID_COLUMNS + size // GRID_COLUMNS + 1)
    hashes = scrambled(tf.bitwise.bitwise_and(lines + first_key, WORD_MASK))
    hashes = scrambled(scrambled(tf.bitwise.bitwise_and(hashes + second_key, WORD_MASK))) // 2
    products = tf.reshape(hashes[GRID_COLUMNS:, None] * hashes[:GRID_COLUMNS], [-1])[:size]
    words = tf.bitwise.bitwise_and(tf.bitwise.right_shift(products, 16), WORD_MASK)

    words = tf.reshape(tf.bitwise.bitwise_or(words, off_mask), shape)
    if source.repeats_rows:
        return tf.broadcast_to(words, whole_shape)
    return words


def as_floats(whole_numbers: Any, bits: int, dtype: Any) -> Any:
    """Divide by 2 ** bits, which is exact."""
    wide = tf.float64 if dtype == tf.float64 else tf.float32
    return tf.cast(tf.cast(whole_numbers, wide) * 2.0**-bits, dtype)


def draw_uniform(source: Any, shape: Any, dtype: Any = tf.float32, **_: Any) -> Any:
    """Draw no more bits than the dtype holds, so that no value is rounded to 0 or 1."""
    bits = {"bfloat16": 8, "float16": 11}.get(tf.as_dtype(dtype).name, 24)
    top_bits = tf.bitwise.right_shift(draw_words(source, shape), 32 - bits)
    return as_floats(tf.bitwise.bitwise_or(top_bits, 1), bits, dtype)


def draw_normal(source: Any, shape: Any, dtype: Any = tf.float32, limit: float = 0, **_: Any) -> Any:
    """Use Box and Muller's method in float64, and drop the last bits, in which kernels differ."""
    words = draw_words(source, shape)
    radius = tf.sqrt(tf.abs(2 * tf.math.log(as_floats(words + 1, 32, tf.float64))))
    values = radius * tf.cos(2 * math.pi * as_floats(scrambled(scrambled(words)), 32, tf.float64))
    if limit:
        values = tf.sign(values) * (tf.abs(values) % limit)
    return as_floats(tf.round(values * 2.0**20), 20, dtype)


def draw_integers(source: Any, shape: Any, minval: Any, maxval: Any, **_: Any) -> Any:
    span = tf.cast(maxval, tf.int64) - tf.cast(minval, tf.int64)
    return minval + tf.cast(draw_words(source, shape) % span, minval.dtype)


def draw_any_integers(source: Any, shape: Any, dtype: Any, **_: Any) -> Any:
    return tf.cast(draw_words(source, shape) // 2, dtype)


def draw_order(source: Any, value: Any, **_: Any) -> Any:
    if tf.convert_to_tensor(value).shape.ndims == 0:
        return value
    return tf.gather(value, tf.argsort(draw_uniform(source, tf.shape(value)[:1]), stable=True))


def draw_classes(source: Any, logits: Any, num_samples: Any, output_dtype: Any = None, **_: Any) -> Any:
    """Take the largest logit after adding Gumbel noise."""
    rows, classes = tf.unstack(tf.shape(logits), 2)
    noise = -tf.math.log(-tf.math.log(draw_uniform(source, [rows, num_samples, classes], tf.float64)))
    return tf.argmax(tf.cast(logits, tf.float64)[:, None] + noise, axis=-1, output_type=output_dtype or tf.int64)


def draw_gamma(source: Any, shape: Any, alpha: Any, **_: Any) -> Any:
    whole_shape = tf.concat([shape, tf.shape(alpha, shape.dtype)], axis=0)
    return tf.random.stateless_gamma(whole_shape, draw_words(source, [2]), alpha, dtype=alpha.dtype)


def draw_poisson(source: Any, shape: Any, rate: Any, dtype: Any, **_: Any) -> Any:
    whole_shape = tf.concat([shape, tf.shape(rate, shape.dtype)], axis=0)
    return tf.random.stateless_poisson(whole_shape, draw_words(source, [2]), rate, dtype=dtype)


def replace_op(module: Any, name: str, draw: Callable[..., Any], find_source: Callable[[Any], Any]) -> None:
    original = getattr(module, name)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def replacement(*arguments: Any, **options: Any) -> Any:
        named = signature.bind(*arguments, **options).arguments
        source = find_source(named.get("shape", 0))
        if source is None:
            return original(*arguments, **options)
        return draw(source, **named)

    setattr(module, name, replacement)


def let_dropout_be_off(find_source: Callable[[Any], Any]) -> None:
    """A stream that is off drops nothing, but dropout would still scale what it keeps."""
    name = "_dropout" if hasattr(nn_ops, "_dropout") else "dropout_v2"
    original = getattr(nn_ops, name)

    def dropout_or_not(x: Any, *arguments: Any, **options: Any) -> Any:
        x = tf.convert_to_tensor(x)
        dropped = original(x, *arguments, **options)
        source = None if dropped is x else find_source(0)
        if source is None:
            return dropped
        return tf.compat.v2.where(source.state[-1] > 0, x, dropped)

    setattr(nn_ops, name, dropout_or_not)
    setattr(nn_module, name, dropout_or_not)


def replace_random_ops(find_source: Callable[[Any], Any]) -> None:
    """Have each op draw from `find_source(shape)`. Where that gives None, the op stays as it is."""
    draws_by_op: dict[str, Callable[..., Any]] = {
        "random_uniform": draw_uniform,
        "random_standard_normal": draw_normal,
        "random_normal": draw_normal,
        "truncated_normal": functools.partial(draw_normal, limit=2),
        "random_uniform_int": draw_integers,
        "random_uniform_full_int": draw_any_integers,
        "random_shuffle": draw_order,
        "shuffle": draw_order,
        "multinomial": draw_classes,
    }
    for module_name in ("random_ops", "stateless_random_ops", "stateless_random_ops_v2"):
        module = sys.modules.get(f"tensorflow.python.ops.gen_{module_name}")
        for op, draw in draws_by_op.items():
            for name in (op, f"stateless_{op}", f"stateless_{op}_v2"):
                if hasattr(module, name):
                    replace_op(module, name, draw, find_source)

    if hasattr(tf.random, "stateless_poisson"):
        module = sys.modules["tensorflow.python.ops.gen_random_ops"]
        replace_op(module, "random_gamma", draw_gamma, find_source)
        replace_op(module, "random_poisson_v2", draw_poisson, find_source)
    let_dropout_be_off(find_source)
