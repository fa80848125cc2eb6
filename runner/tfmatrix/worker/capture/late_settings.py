"""Notice a script that sets a variable which TensorFlow reads at its import. In a cell, that import is long past."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf

from ..server.failure import Unsupported
from ..server.job import Job
from . import hooks

_LEGACY_KERAS = "TF_USE_LEGACY_KERAS"
_READ_AT_IMPORT = ("KERAS_BACKEND", "TF_ENABLE_ONEDNN_OPTS")


def _has_keras_3() -> bool:
    return hasattr(tf.keras, "ops")


def watch(job: Job) -> None:
    """For the rest of the process."""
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
