"""Load a `.keras` or `.h5` file with the user's own classes, and find out what a plain `load_model` would lack."""

from __future__ import annotations

import importlib
import inspect
import os
import re
from typing import Any

import tensorflow as tf

from ..server.failure import CaseError
from ..shared.messages import Json

# How Keras's versions say that they lack a class or a function of the model's.
_UNKNOWN_OBJECT = re.compile(
    r"(?:Could not (?:locate|deserialize) (?:class|function)|Cannot deserialize object of type"
    r"|Could not interpret [\w ]+ identifier:|Unknown [\w ]+:) ?['`\"]?(?P<name>[A-Za-z_][\w>]*)"
)
# Such an object may also be one that an older Keras had, which no import brings back.
_OLDER_KERAS = re.compile(r"parent module (tf_)?keras\.|TFOpLambda|SlicingOpLambda|TensorFlowOpLayer")
_REFUSED_LAMBDA = "safe_mode=False"

_SPELLINGS = {"custom_objects": "custom_objects", "safe_mode": "safe_mode=False", "compile": "compile=False"}
# Only a SavedModel that Keras 2 wrote has this file, and only such a one is loaded with load_model.
_KERAS_METADATA = "keras_metadata.pb"


def import_modules(options: Json) -> dict[str, Any]:
    """Import the modules of `imports`, and return the classes and functions that they hold, less Keras's own."""
    found = {}
    for module_name in options.get("imports", []):
        for name, value in vars(importlib.import_module(module_name)).items():
            is_code = inspect.isclass(value) or inspect.isfunction(value)
            if is_code and value.__module__.partition(".")[0] not in ("keras", "tf_keras", "tensorflow"):
                found[name] = value
    return found


def _arguments(options: Json) -> dict[str, Any]:
    """What we pass to `load_model`. The loss and the optimizer are not needed to run a model."""
    arguments: dict[str, Any] = {"compile": False}
    custom_objects = import_modules(options)
    if custom_objects:
        arguments["custom_objects"] = custom_objects

    has_safe_mode = "safe_mode" in inspect.signature(tf.keras.models.load_model).parameters
    if has_safe_mode and options.get("safe_mode") is False:
        arguments["safe_mode"] = False
    return arguments


def _needed_key(error: Exception, options: Json) -> str:
    """Say which key would let the model load, if Keras's words point to one."""
    words = str(error)
    if _REFUSED_LAMBDA in words and options.get("safe_mode") is not False:
        return "it holds a Lambda, which is code; if you trust the file, add `safe_mode = false` to its entry"

    # Keras quotes the innermost error last.
    unknown = _UNKNOWN_OBJECT.findall(words)
    if unknown and not _OLDER_KERAS.search(words.rpartition("Exception encountered")[2]):
        return f'Keras does not know {unknown[-1]}; if it is yours, add `imports = ["its.module"]` to the entry'
    return ""


def load(path: str, options: Json) -> Any:
    arguments = _arguments(options)
    try:
        return tf.keras.models.load_model(path, **arguments)
    except Exception as error:
        advice = _needed_key(error, options)
        if advice:
            raise CaseError(f"the model does not load: {advice}") from error
        raise


def _loads(path: str, arguments: dict[str, Any]) -> bool:
    try:
        tf.keras.models.load_model(path, **arguments)
    except Exception:
        return False
    return True


def needs_beyond_plain_loading(path: str, options: Json) -> list[str]:
    """List what it takes to load the model, beyond `load_model(path)`. It is empty, too, if nothing loads it."""
    is_folder = os.path.isdir(path)
    if is_folder and not os.path.exists(os.path.join(path, _KERAS_METADATA)):
        return []

    arguments = _arguments(options)
    if _loads(path, {}):
        return []
    if not _loads(path, arguments):
        return ["tf.saved_model.load"] if is_folder else []

    # Leave out one argument after another, for as long as the model still loads.
    for name in list(arguments):
        without = {other: value for other, value in arguments.items() if other != name}
        if without and _loads(path, without):
            arguments = without
    return [_SPELLINGS[name] for name in arguments]
