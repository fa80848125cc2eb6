"""Choose the script's names from which its variables get theirs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import tensorflow as tf

from .data import MOST_ITEMS


def _add(names: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name, value in more.items():
        is_data_set = isinstance(value, (list, tuple, dict)) and len(value) > MOST_ITEMS
        if name.startswith("__") or is_data_set:
            continue
        while name in names and names[name] is not value:
            name += "_"
        names[name] = value


def names_in(frames: Sequence[FrameType]) -> dict[str, Any]:
    """Collect what the running functions can name, from the outermost in."""
    names: dict[str, Any] = {}
    for frame in frames:
        _add(names, frame.f_globals)
        _add(names, frame.f_locals)
    return names


def roots(model: Any, in_scope: Mapping[str, Any], reached: Mapping[str, Any]) -> dict[str, Any]:
    """The first path to a variable names it. So the model that Keras trains comes first, and then other models."""
    names = dict(in_scope)
    _add(names, reached)
    models = {name: value for name, value in names.items() if isinstance(value, tf.keras.Model)}
    return {"": model, **models, **names}
