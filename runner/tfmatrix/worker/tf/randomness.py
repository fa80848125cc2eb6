"""Set the seeds, and switch off those of Keras's random layers that cannot be made to draw alike."""

from __future__ import annotations

import functools
import inspect
import itertools
import random
import types
from collections.abc import Iterable
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

SEED = 42

_KERAS_MODULES = ("keras", "tf_keras", "tensorflow")

# Layers whose class begins like this augment their input in training, and pass it on in inference.
_AUGMENTING_PREFIXES = ("Random", "RandAugment", "MixUp", "CutMix", "AugMix")
# This one is random only in its starting weights.
_NOT_AUGMENTING = "RandomFourierFeatures"
_SWITCHED_OFF_MARK = "_tfmatrix_off"

# Layers whose class has one of these words are random as far as one of these attributes says.
_WORDS_OF_LAYERS_WITH_RATES = ("Dropout", "Noise", "Cell", "Attention")
_RATE_ATTRIBUTES = ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout")


def seed() -> None:
    """Seed Python, numpy, TensorFlow and Keras."""
    random.seed(SEED)
    np.random.seed(SEED)
    tf.compat.v1.set_random_seed(SEED)
    if hasattr(tf.keras.utils, "set_random_seed"):
        tf.keras.utils.set_random_seed(SEED)


def reseed() -> None:
    """Seed, and have eager ops take their seeds as a traced function's do, 0, 1, 2…, so that modes draw alike."""
    seed()
    op_seeds = itertools.count()

    def next_op_seed(*_: Any) -> int:
        return next(op_seeds)

    # An eager op asks this generator for its seed.
    context.context()._rng = types.SimpleNamespace(randint=next_op_seed)


def switch_off(layers: Iterable[Any], keeps_dropout: bool) -> set[str]:
    """Switch off the random ones among `layers`, and return the Keras classes of those that were on.

    Augmentation is always switched off, since Keras 2 and 3 make other images of the same random numbers.
    """
    switched_off = set()
    for layer in layers:
        class_name = _keras_class_name(layer)
        if _augments(class_name):
            was_on = _run_as_in_inference(layer)
        elif not keeps_dropout and any(word in class_name for word in _WORDS_OF_LAYERS_WITH_RATES):
            was_on = _set_rates_to_zero(layer)
        else:
            was_on = False

        if was_on:
            switched_off.add(class_name)
    return switched_off


def switch_off_augmentation(notice: Callable[[str], None]) -> None:
    """Switch off Keras's own augmenting layers wherever they are, and give `notice` the class of each that is called.

    This reaches the layers that `switch_off` cannot: those of an input pipeline, and those that each run makes anew.
    """
    for class_name in filter(_augments, dir(tf.keras.layers)):
        layer_class = getattr(tf.keras.layers, class_name)
        if "training" in inspect.signature(layer_class.call).parameters:
            _run_class_as_in_inference(layer_class, notice)


def _run_class_as_in_inference(layer_class: Any, notice: Callable[[str], None]) -> None:
    original = layer_class.call
    signature = inspect.signature(original)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        notice(layer_class.__name__)
        bound = signature.bind(*args, **kwargs)
        bound.arguments["training"] = False
        return original(*bound.args, **bound.kwargs)

    layer_class.call = call


def _augments(class_name: str) -> bool:
    return class_name.startswith(_AUGMENTING_PREFIXES) and class_name != _NOT_AUGMENTING


def _keras_class_name(layer: Any) -> str:
    """Name the nearest class that is Keras's own, since the name of a user's subclass says nothing."""
    keras_classes = [base for base in type(layer).__mro__ if base.__module__.startswith(_KERAS_MODULES)]
    return keras_classes[0].__name__


def _run_as_in_inference(layer: Any) -> bool:
    """Make a layer ignore `training`, and say whether it still heeded it."""
    if vars(layer).get(_SWITCHED_OFF_MARK):
        return False
    original = layer.call

    def call(inputs: Any, *_: Any, **__: Any) -> Any:
        return original(inputs, training=False)

    # Going through vars() keeps Keras from tracking the new attributes.
    vars(layer)["call"] = call
    vars(layer)[_SWITCHED_OFF_MARK] = True
    return True


def _set_rates_to_zero(layer: Any) -> bool:
    """Set a layer's rates of dropout and noise to zero, and say whether any was not."""
    was_on = False
    for attribute in _RATE_ATTRIBUTES:
        rate = vars(layer).get(attribute)
        if isinstance(rate, float) and rate != 0:
            setattr(layer, attribute, 0.0)
            was_on = True
    return was_on
