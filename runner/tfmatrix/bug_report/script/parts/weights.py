"""Builds the model, and finds its variables in the order in which the worker recorded them."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from . import build, given
from .settings import FIRST_VALUES, set_seeds


def is_weight(thing: Any) -> bool:
    return isinstance(thing, tf.Variable) and thing.trainable and thing.dtype.is_floating


def held_by(thing: Any) -> list[Any]:
    attributes = dict(getattr(thing, "__dict__", {}))
    if isinstance(thing, tf.keras.layers.Layer):
        lists = ("_trainable_weights", "_non_trainable_weights", "_trainable_variables", "_non_trainable_variables")
        if given.cell.is_before_2_4:
            layers = thing.layers if isinstance(thing, tf.keras.Model) else thing._layers
        else:
            layers = thing.layers if isinstance(thing, tf.keras.Model) else thing._flatten_layers(False, False)
        public = [item for key, item in attributes.items() if key[0] != "_" or is_weight(item)]
        return [*map(attributes.get, lists), *layers, *public]
    if isinstance(thing, (dict, list, tuple)):
        return list(thing.values() if isinstance(thing, dict) else thing)
    package = str(type(thing).__module__).split(".")[0]
    if isinstance(thing, (tf.Module, tf.train.Checkpoint)) or package in given.model.own_packages:
        return [item for key, item in attributes.items() if not key.startswith(("_self_", "_tf_"))]
    return []


def walk(thing: Any, seen: dict[int, Any]) -> dict[int, Any]:
    """Add all that `thing` holds, depth first. Unlike `model.weights`, this order is the same in Keras 2 and 3."""
    if isinstance(getattr(thing, "_value", None), tf.Variable):
        thing = thing._value
    if id(thing) not in seen and not isinstance(thing, (type, tf.keras.metrics.Metric)):
        seen[id(thing)] = thing
        if not hasattr(thing, "apply_gradients"):
            for item in held_by(thing):
                walk(item, seen)
    return seen


def switch_off(layer: Any) -> None:
    """Make a random layer do nothing, since its masks differ by mode and version."""
    if given.model.has_augmenting_layers:
        if type(layer).__name__.startswith(("Rand", "MixUp", "CutMix", "AugMix")):
            vars(layer)["call"] = lambda x, *_, **__: type(layer).call(layer, x, training=False)
    for rate in ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout"):
        if isinstance(vars(layer).get(rate), float):
            setattr(layer, rate, 0.0)


def find_variables() -> list[Any]:
    if given.model.holders:
        parts = list(walk([*BUILT_MODEL, *map(globals().get, given.model.holders)], {}).values())
    else:
        parts = list(walk(BUILT_MODEL, {}).values())
    if given.model.random_layers:
        for part in parts:
            if any(kind.__name__ in given.model.random_layers for kind in type(part).__mro__):
                switch_off(part)
    if given.mode.compiles_own_graphs:
        for part in parts:
            if isinstance(part, tf.keras.Model):
                part.jit_compile = True
    if given.model.watches_optimizers:
        OPTIMIZERS[:] = [getattr(part, "inner_optimizer", part) for part in parts if hasattr(part, "apply_gradients")]
    if given.model.has_untracked_variables:
        parts += [v for v, _ in FIRST_VALUES if is_weight(v) and not any(v is part for part in parts)]  # in closures
    return [part for part in parts if isinstance(part, tf.Variable)]


OPTIMIZERS: list[Any] = []
if given.model.is_stateful:
    set_seeds()
    if given.case.has_build:
        BUILT_MODEL = [build()]
    else:
        BUILT_MODEL = []
    find_variables()
