"""Notice a script that would choose for itself what its cell has chosen: Keras, oneDNN and the threads."""

from __future__ import annotations

import builtins
import functools
import os
import sys
from typing import Any, NoReturn

import tensorflow as tf

from ..server.failure import Unsupported
from ..server.job import Job
from ..tf import settings
from . import hooks

_LEGACY_KERAS = "TF_USE_LEGACY_KERAS"
_READ_AT_IMPORT = ("KERAS_BACKEND", "TF_ENABLE_ONEDNN_OPTS")


def _has_keras_3() -> bool:
    return hasattr(tf.keras, "ops")


def _watch_variables(job: Job) -> None:
    """TensorFlow reads these at its import, which is long past in a cell."""
    in_effect = {"KERAS_BACKEND": "tensorflow", **os.environ}

    def putenv(original: Any, key: Any, given: Any) -> None:
        name = os.fsdecode(key)
        value = os.fsdecode(given)
        if name == _LEGACY_KERAS and value in ("1", "true", "True") and _has_keras_3():
            raise Unsupported(f'the script sets {name}, but this cell has Keras 3; use one with keras = "legacy"')
        if name in _READ_AT_IMPORT and value != in_effect.get(name):
            job.note(f"the script sets {name}={value}, which has no effect here, since the cell has chosen that")
        original(key, given)

    hooks.replace(os, "putenv", putenv)


def _keep_threads_of_cell(job: Job) -> None:
    """A cell that is labelled with a count of threads has to run with that count."""

    def ignore(setter: str, original: Any, *_: Any, **__: Any) -> None:
        job.note(f"the script calls {setter}(), which has no effect here, since the cell has chosen that")

    for setter in settings.chosen_threads(job.request.settings):
        hooks.replace(tf.config.threading, setter, functools.partial(ignore, setter))


def _refuse_layer(*_: Any, **__: Any) -> NoReturn:
    raise Unsupported(
        "the script takes its layers from `import keras`, which is Keras 3 even where legacy Keras is set; "
        "write `import tf_keras as keras`, or import it from tensorflow"
    )


def _refuse_layers_of_keras_3() -> None:
    """Its data sets and its helpers do no harm beside legacy Keras, so the import alone is allowed."""

    def import_module(original: Any, *args: Any, **kwargs: Any) -> Any:
        module = original(*args, **kwargs)
        keras = sys.modules.get("keras")
        if hasattr(keras, "Layer"):  # which Keras 2 does not have at its top
            keras.Layer.__init__ = _refuse_layer  # type: ignore[union-attr]
            builtins.__import__ = original
        return module

    hooks.replace(builtins, "__import__", import_module)


def watch(job: Job) -> None:
    """For the rest of the process."""
    _watch_variables(job)
    _keep_threads_of_cell(job)
    if tf.keras.Model.__module__.startswith("tf_keras."):
        _refuse_layers_of_keras_3()
