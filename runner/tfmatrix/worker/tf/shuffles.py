"""Give shuffled data one order in every run, mode and version. The order is part of the scheme.

A bug report's same_draws.py holds this text, so it uses nothing else of tfmatrix, and speaks to any reader.
"""

from __future__ import annotations

import functools
import inspect
import random
import sys
from typing import Any, Callable

import numpy as np
import tensorflow as tf

SHUFFLE_SEED = 42


def change_arguments(owner: Any, name: str, change: Callable[[Any], None]) -> None:
    """Let `change` edit the arguments of each call of `owner.name`, which it gets by name."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def changed(*arguments: Any, **options: Any) -> Any:
        try:
            call = inspect.signature(original).bind(*arguments, **options)
        except TypeError:  # the function's own complaint is the one to show
            return original(*arguments, **options)
        change(call.arguments)
        return original(*call.args, **call.kwargs)

    setattr(owner, name, changed)


def fix_order_of_fit(notice: Callable[[], None]) -> None:
    """Keras 2 and 3 shuffle each kind of data in their own ways, so fit() takes it in the order given."""

    def change(arguments: Any) -> None:
        if arguments.get("shuffle", True) and not isinstance(arguments.get("x"), tf.data.Dataset):
            arguments["shuffle"] = False
            notice()

    change_arguments(tf.keras.Model, "fit", change)


def fix_order_of_datasets(notice: Callable[[], None]) -> None:
    """Each new iterator would reshuffle, and Keras 3 makes more iterators than Keras 2."""

    def give_seed(arguments: Any) -> None:
        if arguments.get("seed") is None:
            arguments["seed"] = SHUFFLE_SEED

    def shuffle_once(arguments: Any) -> None:
        give_seed(arguments)
        arguments["reshuffle_each_iteration"] = False
        notice()

    change_arguments(tf.compat.v2.data.Dataset, "shuffle", shuffle_once)

    # These shuffle in numpy, with a random seed unless they are given one.
    helpers = [f"{kind}_dataset_from_directory" for kind in ("image", "text", "audio")]
    helpers += ["timeseries_dataset_from_array", "split_dataset"]
    modules = [tf.keras.utils, tf.keras.preprocessing, *map(sys.modules.get, ["keras.utils", "keras.preprocessing"])]
    for module in set(modules):
        for name in helpers:
            if hasattr(module, name):
                change_arguments(module, name, give_seed)


def is_called_by_sequence() -> bool:
    frame = inspect.currentframe()
    while frame is not None:
        is_method = frame.f_code.co_varnames[:1] == ("self",)
        if is_method and isinstance(frame.f_locals.get("self"), tf.keras.utils.Sequence):
            return True
        frame = frame.f_back
    return False


def fix_order_of_sequences(notice: Callable[[], None]) -> None:
    """A Sequence often shuffles itself in on_epoch_end(), which Keras 3 calls more often than Keras 2."""

    def replace(module: Any, name: str, unshuffled: Callable[[Any], Any]) -> None:
        original = getattr(module, name)

        def shuffle(x: Any, *arguments: Any) -> Any:
            if not is_called_by_sequence():
                return original(x, *arguments)
            notice()
            return unshuffled(x)

        setattr(module, name, tf.autograph.experimental.do_not_convert(shuffle))

    replace(random, "shuffle", lambda _: None)
    replace(np.random, "shuffle", lambda _: None)
    replace(np.random, "permutation", lambda x: np.array(x) if np.ndim(x) else np.arange(x))


def fix_shuffles(notice: Callable[[], None] = lambda: None) -> None:
    """Fix the order of all that is shuffled from now on, and call `notice` each time that this matters."""
    fix_order_of_fit(notice)
    fix_order_of_datasets(notice)
    fix_order_of_sequences(notice)
