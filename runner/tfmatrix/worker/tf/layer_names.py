"""Name the layers and weights inside a Keras layer, alike in Keras 2 and Keras 3. The names are part of the scheme."""

from __future__ import annotations

import collections
import re
from typing import Any

import tensorflow as tf

from .wrappers import is_variable, unwrap

# Where a layer lists its own weights, without its sublayers'. Keras 2 has the first two and Keras 3 the last two.
_WEIGHT_LISTS = ("_trainable_weights", "_non_trainable_weights", "_trainable_variables", "_non_trainable_variables")

# Keras 3's name for a weight, by its layer's class and its name in Keras 2.
_RENAMED_WEIGHTS = {
    ("DepthwiseConv1D", "depthwise_kernel"): "kernel",
    ("DepthwiseConv2D", "depthwise_kernel"): "kernel",
}

_UNNAMED_WEIGHT = re.compile(r"[vV]ariable(_\d+)?")
_NUMBERED_NAME = re.compile(r"(?P<stem>.*)_(?P<number>\d+)")
# Bidirectional puts these before the names of its two copies of a layer.
_DIRECTION = re.compile(r"^(forward|backward)_")


def own_weights(layer: Any) -> list[Any]:
    """List the weights that a layer holds itself."""
    weights: list[Any] = []
    for attribute in _WEIGHT_LISTS:
        weights.extend(filter(is_variable, vars(layer).get(attribute, ())))
    return weights


def weight_name(layer: Any, variable: Any) -> str:
    """Name a weight within its layer."""
    # Keras 2 spells a name as `model/dense/kernel:0`, and Keras 3 as `kernel`.
    name = variable.name.split(":")[0].split("/")[-1]
    if _UNNAMED_WEIGHT.fullmatch(name):
        return _attribute_name(layer, variable)

    for layer_class in type(layer).__mro__:
        if (layer_class.__name__, name) in _RENAMED_WEIGHTS:
            return _RENAMED_WEIGHTS[layer_class.__name__, name]
    return name


def _attribute_name(layer: Any, variable: Any) -> str:
    """Name an unnamed weight by the attribute that holds it, since each version makes up another name."""
    for attribute, value in vars(layer).items():
        if unwrap(value) is unwrap(variable):
            return attribute
    return "variable"


def named_sublayers(layer: Any) -> list[tuple[str, Any]]:
    """List the layers directly inside a layer, each with its name."""
    sublayers = _sublayers(layer)
    return list(zip(_sibling_names(sublayers), sublayers))


def name_within(parent: Any, layer: Any) -> str:
    """Name a layer within the layer that calls it. One that has none, or is not held by it, counts as an only child."""
    if parent is not None:
        for name, sublayer in named_sublayers(parent):
            if sublayer is layer:
                return name
    return _sibling_names([layer])[0]


def _sublayers(layer: Any) -> list[Any]:
    if isinstance(layer, tf.keras.Model):
        candidates = layer.layers
    elif hasattr(layer, "_flatten_layers"):
        candidates = layer._flatten_layers(include_self=False, recursive=False)
    else:  # the oldest versions
        candidates = tf.nest.flatten(list(layer._layers))

    sublayers = []
    for candidate in candidates:
        # In Keras 2, a metric is a layer too.
        if isinstance(candidate, tf.keras.layers.Layer) and not isinstance(candidate, tf.keras.metrics.Metric):
            sublayers.append(candidate)
    return sublayers


def _sibling_names(layers: list[Any]) -> list[str]:
    """Name layers that share a parent.

    Keras numbers unnamed layers with a global counter, which versions advance differently. So they are numbered anew,
    in the same order: `dense_4` and `dense_7` become `dense` and `dense_1`.
    """
    numbered_by_stem = collections.defaultdict(list)
    for index, layer in enumerate(layers):
        stem, number = _stem_and_number(layer.name)
        if stem == "functional":  # Keras 3's name for what Keras 2 calls `model`
            stem = "model"
        if _is_default_name(stem, layer):
            numbered_by_stem[stem].append((number, index))

    names = [layer.name for layer in layers]
    for stem, numbered in numbered_by_stem.items():
        for new_number, (_, index) in enumerate(sorted(numbered)):
            if new_number == 0:
                names[index] = stem
            else:
                names[index] = f"{stem}_{new_number}"
    return names


def _stem_and_number(name: str) -> tuple[str, int]:
    match = _NUMBERED_NAME.fullmatch(name)
    if match is None:
        return name, 0
    return match["stem"], int(match["number"])


def _is_default_name(stem: str, layer: Any) -> bool:
    """Say whether Keras made a name up, which it does by spelling the layer's class in snake case."""
    letters = _DIRECTION.sub("", stem).replace("_", "")
    class_letters = type(layer).__name__.lower().replace("_", "")
    return letters in ("model", class_letters)
