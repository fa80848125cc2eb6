"""Seeds, and Keras's random layers, whose masks differ by mode and version."""

from __future__ import annotations

import itertools
import random
import types
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

SEED = 42
_KERAS = ("keras", "tf_keras", "tensorflow")
_RATES = ("rate", "stddev", "dropout", "recurrent_dropout", "_dropout")


def seed() -> None:
    random.seed(SEED)
    np.random.seed(SEED)
    tf.compat.v1.set_random_seed(SEED)
    if hasattr(tf.keras.utils, "set_random_seed"):
        tf.keras.utils.set_random_seed(SEED)


def reseed() -> None:
    """Seed, and have eager ops take their seeds as a traced function's do, 0, 1, 2…, so that modes draw alike."""
    seed()
    count = itertools.count()
    context.context()._rng = types.SimpleNamespace(randint=lambda *_: next(count))


def _as_in_inference(layer: Any) -> None:
    original = layer.call

    def call(inputs: Any, *_: Any, **__: Any) -> Any:
        return original(inputs, training=False)

    vars(layer).update(call=call, _tfmatrix_off=True)


def switch_off(layers: Iterable[Any]) -> set[str]:
    """Switch off the random ones among `layers`, and return the kinds that were on."""
    kinds = set()
    for layer in layers:
        kind = next(kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith(_KERAS))
        if kind.startswith(("Random", "RandAugment", "MixUp", "CutMix", "AugMix")) and kind != "RandomFourierFeatures":
            if not vars(layer).get("_tfmatrix_off"):
                _as_in_inference(layer)
                kinds.add(kind)
        elif any(word in kind for word in ("Dropout", "Noise", "Cell", "Attention")):
            for rate in _RATES:
                if isinstance(vars(layer).get(rate), float) and vars(layer)[rate]:
                    setattr(layer, rate, 0.0)
                    kinds.add(kind)
    return kinds
