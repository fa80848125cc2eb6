"""Find out from Python's stack which layer is drawing random numbers, and how."""

from __future__ import annotations

import inspect
import types
from typing import Any

import tensorflow as tf

from ..layer_names import name_within

FUNCTION_CLASS = type(tf.function(lambda: None))
KERAS_PACKAGES = ("keras.", "tf_keras.", "tensorflow.python.keras.")
EXPORTING_PACKAGES = ("tensorflow.python.saved_model.save.", "tensorflow.lite.", "keras.src.export.")
METHODS_THAT_MAKE_WEIGHTS = ("__init__", "build", "tf__build", "add_weight")


def calling_frames() -> list[Any]:
    """List the frames that are running, the innermost first."""
    frames = []
    frame = inspect.currentframe()
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[1:]


def is_from(frame: Any, *packages: str) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(packages)


def owner_of(frame: Any) -> Any:
    """Give the object whose method a frame runs, if any."""
    if frame.f_code.co_varnames[:1] == ("self",):
        return frame.f_locals.get("self")
    return None


def must_stay_as_it_is(frame: Any) -> bool:
    """An exported graph cannot hold this script's variables, and a mask that is never used must not count."""
    if frame.f_code.co_name == "_maybe_config_dropout_masks":  # Keras 3 draws an RNN's masks even outside training
        training = frame.f_back.f_locals.get("training", True)
        return training is None or training is False
    return is_from(frame, *EXPORTING_PACKAGES)


def makes_weights(frame: Any) -> bool:
    owner = owner_of(frame)
    if isinstance(owner, tf.keras.layers.Layer):
        return frame.f_code.co_name in METHODS_THAT_MAKE_WEIGHTS
    return isinstance(owner, tf.Variable) or type(owner).__module__.rpartition(".")[2].startswith("init_ops")


def feeds_data(frame: Any) -> bool:
    """Say whether a frame belongs to an input pipeline, whose threads run ahead in no fixed order."""
    owner = owner_of(frame)
    if isinstance(owner, tf.data.Dataset):
        return frame.f_code.co_name in ("map", "flat_map", "interleave", "filter")
    return isinstance(owner, tf.keras.utils.Sequence) or is_from(frame, "tensorflow.python.ops.script_ops.")


def enters_users_function(frame: Any) -> bool:
    owner = owner_of(frame)
    if not isinstance(owner, FUNCTION_CLASS):
        return False
    module = getattr(owner.python_function, "__module__", None) or ""
    return not module.startswith(("tensorflow.", *KERAS_PACKAGES))


def users_seed(frames: list[Any]) -> Any:
    """Give the seed of a stateless op that is not Keras's doing. Two calls with one seed must stay equal."""
    seed = None
    for frame in frames:
        if frame.f_code.co_name.startswith("stateless_"):
            seed = frame.f_locals.get("seed", seed)
        elif is_from(frame, *KERAS_PACKAGES):
            return None
        elif seed is not None and not is_from(frame, "tensorflow.") and frame.f_code.co_name != "dropout_or_not":
            return seed
    return None


def find_caller() -> Any:
    """Describe the code that is drawing, or give None if its draw is to stay as it is."""
    frames = calling_frames()
    if any(map(must_stay_as_it_is, frames)):
        return None

    caller = types.SimpleNamespace(layers=[], is_in_layer=False, makes_weights=False, seed=None)
    caller.feeds_data = any(map(feeds_data, frames))
    caller.is_dropout = any(frame.f_code.co_name == "dropout_or_not" for frame in frames)

    is_past_function = False  # one graph may serve several layers, so those outside it must not count
    for frame in frames:
        owner = owner_of(frame)
        if not caller.is_in_layer and (makes_weights(frame) or isinstance(owner, tf.keras.initializers.Initializer)):
            caller.makes_weights = True
            return caller
        is_past_function = is_past_function or enters_users_function(frame)
        if isinstance(owner, tf.keras.layers.Layer):
            caller.is_in_layer = True
            if not is_past_function:
                add_outer_layer(caller.layers, owner)

    caller.seed = users_seed(frames)
    return caller


def add_outer_layer(layers: list[Any], layer: Any) -> None:
    """Put a layer before those that it called, so that the list is the same in Keras 2 and 3."""
    if isinstance(layer, tf.keras.layers.RNN):  # one version draws in the cell, and another in the layer
        layers.clear()
    if layers and layers[0] is vars(layer).get("_functional"):  # what a Sequential of Keras 3 keeps inside
        del layers[0]
    if not any(layer is inner for inner in layers):
        layers.insert(0, layer)


def path_of(layers: list[Any]) -> str:
    """Name the last of these layers by its place in the first, as in `encoder/dropout_1`."""
    if len(layers) == 1:
        return name_within(None, layers[0])
    return "/".join(map(name_within, layers, layers[1:]))
