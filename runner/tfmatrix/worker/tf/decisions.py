"""The ops that decide: a ReLU picks a slope and a max-pool picks a value, so a last bit can reroute a gradient.

This module reads each decision, and lets it be overruled. The real kernels still compute all that is not overruled, so
that a fault in one stays in sight.

A ReLU is overruled in its gradient alone. Its value hardly depends on a close decision, and to change the value would
mean reading its input, which stops a fusion that the step really has.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_nn_ops, nn

FREE = -1  # in the place of a branch: the op's own decision stands

# The kinds of decision, as results spell them.
RELU = "relu"
POOL = "pool"

_RELU6_CEILING = 6
# A gradient is shown a branch's number times this: zero, a value in the linear part, or ReLU6's ceiling.
_VALUE_PER_BRANCH = 3
# Each place in a pool's window costs an op and a copy of the output, so larger windows are passed over.
_LARGEST_WINDOW = 256

# Takes the kind of decision and the branch that each unit took. Gives the branch that each must take, or FREE.
# It may give None if all are free.
Overrule = Callable[[str, Any], Any]


def is_float(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and value.dtype.is_floating


def _by_sign(values: Any) -> Any:
    """Branch 1 is for positive values, and branch 0 for the rest."""
    return tf.cast(values > 0, tf.int8)


def _by_sign_and_ceiling(values: Any) -> Any:
    """Branch 0 gives zero, branch 1 the input, and branch 2 the ceiling."""
    return tf.where(values >= _RELU6_CEILING, tf.constant(2, tf.int8), _by_sign(values))


@dataclasses.dataclass(frozen=True)
class _Relu:
    name: str  # of its function in gen_nn_ops
    modules: list[Any]  # where callers find that function
    branches: Callable[[Any], Any]
    gradient_reads_input: bool = False  # or else it reads the output

    @property
    def gradient(self) -> str:
        return f"{self.name}_grad"

    @property
    def mark(self) -> str:
        """The attribute under which the tensor that the gradient reads carries the overruled branches."""
        return f"_tfmatrix_{self.name}"


# `relu` was copied into each namespace at import. The others are looked up in the generated module at each call.
_RELUS = [
    _Relu("relu", [tf.nn, tf.compat.v1.nn, tf.compat.v2.nn, nn], _by_sign),
    _Relu("relu6", [gen_nn_ops], _by_sign_and_ceiling),
    _Relu("leaky_relu", [gen_nn_ops], _by_sign, gradient_reads_input=True),
]
_POOLS = ("max_pool", "max_pool3d")


class Interception:
    """Passes each decision to `overrule`, for the rest of the process."""

    def __init__(self, overrule: Overrule) -> None:
        self._overrule = overrule
        # Whether a gradient went through a ReLU that was not seen, such as one in a loaded graph.
        self.has_missed_some = False

        for relu in _RELUS:
            replacement = self._relu(relu)
            for module in relu.modules:
                setattr(module, relu.name, replacement)
            setattr(gen_nn_ops, relu.gradient, self._relu_gradient(relu))
        for name in _POOLS:
            setattr(gen_nn_ops, name, self._pool(getattr(gen_nn_ops, name)))

    def _relu(self, relu: _Relu) -> Any:
        original = getattr(gen_nn_ops, relu.name)

        @functools.wraps(original)  # with TensorFlow's module name, AutoGraph leaves it alone
        def op(features: Any, *args: Any, **kwargs: Any) -> Any:
            output = original(features, *args, **kwargs)
            telling = features if relu.gradient_reads_input else output
            if is_float(telling):
                setattr(telling, relu.mark, self._overrule(RELU, relu.branches(telling)))
            return output

        return op

    def _relu_gradient(self, relu: _Relu) -> Any:
        original = getattr(gen_nn_ops, relu.gradient)

        @functools.wraps(original)
        def gradient(gradients: Any, features: Any, *args: Any, **kwargs: Any) -> Any:
            if not hasattr(features, relu.mark):
                self.has_missed_some = True

            wanted = getattr(features, relu.mark, None)
            if wanted is not None:
                stand_in = _VALUE_PER_BRANCH * tf.cast(wanted, features.dtype)
                features = tf.where(stand_in < 0, features, stand_in)
                setattr(features, relu.mark, None)  # for a gradient of this gradient
            return original(gradients, features, *args, **kwargs)

        return gradient

    def _pool(self, original: Any) -> Any:
        signature = inspect.signature(original)

        @functools.wraps(original)
        def op(*args: Any, **kwargs: Any) -> Any:
            arguments = signature.bind(*args, **kwargs).arguments
            x = arguments["input"]
            output = original(*args, **kwargs)

            has_usual_padding = arguments["padding"] in ("SAME", "VALID")
            if not is_float(x) or not has_usual_padding or np.prod(arguments["ksize"]) > _LARGEST_WINDOW:
                return output
            return self._largest(_windows(x, output, arguments), output)

        return op

    def global_pool(self, layer: Any, x: Any, output: Any) -> Any:
        """Return the output of a global max-pooling layer, which decides with a plain maximum."""
        if not is_float(x):
            return output
        rank = len(x.shape)
        if layer.data_format == "channels_last":
            channels_first = [0, rank - 1, *range(1, rank - 1)]
            x = tf.transpose(x, channels_first)

        shape = tf.shape(x)
        return self._largest(tf.reshape(x, [shape[0], shape[1], -1]), output)

    def _largest(self, candidates: Any, output: Any) -> Any:
        """Return `output`, the largest along the last axis, with other candidates where it is overruled."""
        wanted = self._overrule(POOL, tf.argmax(candidates, axis=-1, output_type=tf.int32))
        if wanted is None:
            return output

        is_chosen = tf.equal(wanted[..., None], tf.range(tf.shape(candidates)[-1]))
        chosen = tf.reduce_sum(tf.where(is_chosen, candidates, tf.zeros_like(candidates)), axis=-1)

        shape = tf.shape(output)
        pinned = tf.where(tf.reshape(wanted, shape) < 0, output, tf.reshape(chosen, shape))
        pinned.set_shape(output.shape)
        return pinned


def _windows(x: Any, output: Any, arguments: Mapping[str, Any]) -> Any:
    """Put the values of each window of a max-pool along a new last axis.

    Windows are cut by slicing, which every mode and version has, unlike MaxPoolWithArgmax.
    """
    window = list(arguments["ksize"])
    strides = list(arguments["strides"])

    # Along each axis, the stretch from the start of the first window to the start of the last, both included.
    spans = (tf.shape(output) - 1) * strides + 1

    # Pad as SAME does, with the odd one at the end, and with a value that is never the largest.
    lacking = tf.maximum(spans + window - 1 - tf.shape(x), 0)
    paddings = tf.stack([lacking // 2, lacking - lacking // 2], axis=1)
    padded = tf.pad(x, paddings, constant_values=tf.cast(-np.inf, x.dtype))

    # Each slice holds the value at one place of every window.
    slices = []
    for place in itertools.product(*map(range, window)):
        slices.append(tf.strided_slice(padded, list(place), spans + list(place), strides))
    return tf.stack(slices, axis=-1)
