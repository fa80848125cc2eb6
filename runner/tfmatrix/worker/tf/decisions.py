"""The ops that decide: a ReLU picks a slope and a max-pool picks a value, so a last bit can reroute a gradient."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_nn_ops, nn

FREE = -1  # a pin that holds nothing
_LARGEST_WINDOW = 256


@dataclasses.dataclass(frozen=True)
class Choice:
    kind: str  # "relu" or "pool"
    taken: Any  # for each output value, the number of the branch that gave it
    branch: Callable[[Any], Any]  # the output, had it taken the given branches

    def pinned(self, output: Any, wanted: Any) -> Any:
        """The real kernel still gives every value that did not flip, so that a fault in it stays in sight."""
        return tf.where(tf.equal(self.taken, wanted) | tf.equal(wanted, FREE), output, self.branch(wanted))


def _relu(x: Any, output: Any, slope: float = 0.0) -> Choice:
    """The output tells the decision where it can, since reading the input would stop a fusion."""

    def branch(wanted: Any) -> Any:
        return tf.where(wanted > 0, x, x * slope if slope else tf.zeros_like(x))

    return Choice("relu", tf.cast((output if slope >= 0 else x) > 0, tf.int8), branch)


def _relu6(x: Any, output: Any) -> Choice:
    def branch(wanted: Any) -> Any:
        return tf.where(tf.equal(wanted, 1), x, 3 * tf.cast(wanted, x.dtype))

    return Choice("relu", tf.cast(output > 0, tf.int8) + tf.cast(output >= 6, tf.int8), branch)


def _largest(candidates: Any, shape: Any) -> Choice:
    """Among the last axis."""

    def branch(wanted: Any) -> Any:
        chosen = tf.one_hot(tf.reshape(wanted, candidates.shape[:-1]), candidates.shape[-1], True, False)
        return tf.reshape(tf.reduce_sum(tf.where(chosen, candidates, tf.zeros_like(candidates)), -1), shape)

    return Choice("pool", tf.reshape(tf.argmax(candidates, -1, output_type=tf.int32), shape), branch)


def _pool(x: Any, output: Any, given: dict[str, Any]) -> Choice | None:
    """Windows are cut by slicing, which every mode and version has, unlike MaxPoolWithArgmax."""
    sizes, strides, counts = given["ksize"], given["strides"], output.shape.as_list()
    if given["padding"] not in ("SAME", "VALID") or np.prod(sizes) > _LARGEST_WINDOW:
        return None
    spans = [(count - 1) * stride + 1 for count, stride in zip(counts, strides)]
    lacking = [max(span + size - 1 - have, 0) for span, size, have in zip(spans, sizes, x.shape.as_list())]
    padded = tf.pad(x, [[n // 2, n - n // 2] for n in lacking], constant_values=tf.cast(-np.inf, x.dtype))
    windows = [
        tf.strided_slice(padded, list(start), [a + span for a, span in zip(start, spans)], list(strides))
        for start in itertools.product(*map(range, sizes))
    ]
    return _largest(tf.stack(windows, -1), counts)


def global_pool(layer: Any, x: Any, output: Any) -> Choice:
    rank = len(x.shape)
    if layer.data_format == "channels_last":
        x = tf.transpose(x, [0, rank - 1, *range(1, rank - 1)])
    return _largest(tf.reshape(x, [*x.shape.as_list()[:2], -1]), output.shape.as_list())


Describe = Callable[[Any, Any, Any], Any]  # the input, the output and the arguments → a Choice or None
# `relu` was copied into each namespace at import. The others are looked up in the generated module at each call.
_OPS: list[tuple[str, list[Any], Describe]] = [
    ("relu", [tf.nn, tf.compat.v1.nn, tf.compat.v2.nn, nn], lambda x, y, _: _relu(x, y)),
    ("relu6", [gen_nn_ops], lambda x, y, _: _relu6(x, y)),
    ("leaky_relu", [gen_nn_ops], lambda x, y, given: _relu(x, y, given.get("alpha", 0.2))),
    ("max_pool", [gen_nn_ops], _pool),
    ("max_pool3d", [gen_nn_ops], _pool),
]


def intercept(decide: Callable[[Any, Any, Callable[[], Choice | None]], Any]) -> None:
    """From now on, each deciding op returns `decide(input, output, describe)`."""

    def watched(original: Any, describe: Describe) -> Any:
        signature = inspect.signature(original)

        @functools.wraps(original)  # with TensorFlow's module name, AutoGraph leaves it alone
        def op(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            x, output = next(iter(given.values())), original(*args, **kwargs)
            return decide(x, output, lambda: describe(x, output, given))

        return op

    for name, modules, describe in _OPS:
        op = watched(getattr(gen_nn_ops, name), describe)
        for module in modules:
            setattr(module, name, op)
