"""The ops that decide: a ReLU picks a slope and a max-pool picks a value, so a last bit can reroute a gradient.

An experiment reads the decisions of one arm, and may pin another arm's to them.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Mapping
from typing import Any, Callable, Optional

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_nn_ops, nn

FREE = -1  # a pin that holds nothing

# The kinds of choice, as an experiment's results spell them.
_RELU = "relu"
_POOL = "pool"

_DEFAULT_LEAKY_SLOPE = 0.2
_RELU6_CEILING = 6
# Each place in a pool's window costs an op and a copy of the output, so larger windows are passed over.
_LARGEST_WINDOW = 256


@dataclasses.dataclass(frozen=True)
class Choice:
    """What one call of a deciding op decided."""

    kind: str  # "relu" or "pool"
    taken: Any  # for each output value, the number of the branch that gave it
    branch: Callable[[Any], Any]  # the output, had it taken the given branches

    def pinned(self, output: Any, wanted: Any) -> Any:
        """Return the output with the `wanted` branches taken.

        The real kernel still gives every value that did not flip, so that a fault in it stays in sight.
        """
        stays = tf.equal(self.taken, wanted) | tf.equal(wanted, FREE)
        return tf.where(stays, output, self.branch(wanted))


# Works out a choice from an op's input, its output, and its arguments by name.
_Describe = Callable[[Any, Any, Any], Optional[Choice]]
# Gives what an op should return, from its input, its output, and a function that works out its choice.
_Decide = Callable[[Any, Any, Callable[[], Optional[Choice]]], Any]


def _sloped(x: Any, output: Any, slope: float) -> Choice:
    """Describe a ReLU with any slope below zero. Branch 1 is for positive inputs, and branch 0 for the rest."""

    def branch(wanted: Any) -> Any:
        is_positive = wanted > 0
        if slope:
            return tf.where(is_positive, x, x * slope)
        return tf.where(is_positive, x, tf.zeros_like(x))

    # The output tells the decision where it can, since reading the input would stop a fusion.
    telling = output if slope >= 0 else x
    return Choice(_RELU, taken=tf.cast(telling > 0, tf.int8), branch=branch)


def _relu(x: Any, output: Any, arguments: Mapping[str, Any]) -> Choice:
    return _sloped(x, output, slope=0.0)


def _leaky_relu(x: Any, output: Any, arguments: Mapping[str, Any]) -> Choice:
    return _sloped(x, output, slope=arguments.get("alpha", _DEFAULT_LEAKY_SLOPE))


def _relu6(x: Any, output: Any, arguments: Mapping[str, Any]) -> Choice:
    """Describe a ReLU6. Branch 0 gives zero, branch 1 the input, and branch 2 the ceiling."""

    def branch(wanted: Any) -> Any:
        passes_input = tf.equal(wanted, 1)
        zero_or_ceiling = (_RELU6_CEILING // 2) * tf.cast(wanted, x.dtype)
        return tf.where(passes_input, x, zero_or_ceiling)

    above_zero = tf.cast(output > 0, tf.int8)
    at_ceiling = tf.cast(output >= _RELU6_CEILING, tf.int8)
    return Choice(_RELU, taken=above_zero + at_ceiling, branch=branch)


def _largest(candidates: Any, output_shape: list[int]) -> Choice:
    """Describe taking the largest along the last axis. A branch's number is the place on that axis."""

    def branch(wanted: Any) -> Any:
        places = tf.reshape(wanted, candidates.shape[:-1])
        is_chosen = tf.one_hot(places, depth=candidates.shape[-1], on_value=True, off_value=False)
        only_chosen = tf.where(is_chosen, candidates, tf.zeros_like(candidates))
        return tf.reshape(tf.reduce_sum(only_chosen, axis=-1), output_shape)

    taken = tf.argmax(candidates, axis=-1, output_type=tf.int32)
    return Choice(_POOL, taken=tf.reshape(taken, output_shape), branch=branch)


def _pool(x: Any, output: Any, arguments: Mapping[str, Any]) -> Choice | None:
    """Describe a max-pool. Windows are cut by slicing, which every mode and version has, unlike MaxPoolWithArgmax."""
    window = arguments["ksize"]
    strides = arguments["strides"]
    output_shape = output.shape.as_list()
    if arguments["padding"] not in ("SAME", "VALID") or np.prod(window) > _LARGEST_WINDOW:
        return None

    # Along each axis, the stretch from the start of the first window to the start of the last, both included.
    spans = [(count - 1) * stride + 1 for count, stride in zip(output_shape, strides)]
    padded = _pad_for_windows(x, window, spans)

    # Each slice holds the value at one place of every window.
    slices = []
    for place in itertools.product(*map(range, window)):
        ends = [start + span for start, span in zip(place, spans)]
        slices.append(tf.strided_slice(padded, list(place), ends, list(strides)))
    return _largest(tf.stack(slices, axis=-1), output_shape)


def _pad_for_windows(x: Any, window: list[int], spans: list[int]) -> Any:
    """Pad as SAME does, with the odd one at the end, and with a value that is never the largest."""
    paddings = []
    for length, window_length, span in zip(x.shape.as_list(), window, spans):
        lacking = max(span + window_length - 1 - length, 0)
        in_front = lacking // 2
        paddings.append([in_front, lacking - in_front])
    return tf.pad(x, paddings, constant_values=tf.cast(-np.inf, x.dtype))


def global_pool(layer: Any, x: Any, output: Any) -> Choice:
    """Describe a global max-pooling layer, which takes the largest value of each example and channel."""
    rank = len(x.shape)
    if layer.data_format == "channels_last":
        channels_first = [0, rank - 1, *range(1, rank - 1)]
        x = tf.transpose(x, channels_first)

    examples, channels = x.shape.as_list()[:2]
    return _largest(tf.reshape(x, [examples, channels, -1]), output.shape.as_list())


@dataclasses.dataclass(frozen=True)
class _DecidingOp:
    name: str  # of its function in gen_nn_ops
    modules: list[Any]  # where callers find that function
    describe: _Describe


# `relu` was copied into each namespace at import. The others are looked up in the generated module at each call.
_OPS = [
    _DecidingOp("relu", [tf.nn, tf.compat.v1.nn, tf.compat.v2.nn, nn], _relu),
    _DecidingOp("relu6", [gen_nn_ops], _relu6),
    _DecidingOp("leaky_relu", [gen_nn_ops], _leaky_relu),
    _DecidingOp("max_pool", [gen_nn_ops], _pool),
    _DecidingOp("max_pool3d", [gen_nn_ops], _pool),
]


def intercept(decide: _Decide) -> None:
    """Make each deciding op return `decide(input, output, describe)`, for the rest of the process.

    `describe()` gives the op's Choice, or None. It adds ops to the step, so it is left to `decide` to call it.
    """
    for op in _OPS:
        replacement = _intercepted(getattr(gen_nn_ops, op.name), op.describe, decide)
        for module in op.modules:
            setattr(module, op.name, replacement)


def _intercepted(original: Any, describe: _Describe, decide: _Decide) -> Any:
    signature = inspect.signature(original)

    @functools.wraps(original)  # with TensorFlow's module name, AutoGraph leaves it alone
    def op(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        x = next(iter(arguments.values()))  # the input comes first, under a name that differs from op to op
        output = original(*args, **kwargs)
        return decide(x, output, functools.partial(describe, x, output, arguments))

    return op
