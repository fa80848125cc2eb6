"""Freeze what Keras's preprocessing layers learn from data, as far as they do not compute from variables."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ...recording import arrays
from ...server.job import Job
from ...shared.scheme import Array
from ...tf.variables import Inventory

_LOOKUPS = (tf.keras.layers.StringLookup, tf.keras.layers.IntegerLookup)


def _vocabulary(layer: Any) -> dict[str, Any]:
    """Return the arguments with which `set_vocabulary` would give a layer its present words."""
    words = [word.item() if isinstance(word, np.generic) else word for word in layer.get_vocabulary()]
    if layer.output_mode == "tf_idf":
        return {"vocabulary": words, "idf_weights": layer.idf_weights.numpy().tolist()}
    return {"vocabulary": words}


class Preprocessing:
    """Making one gives each lookup layer the fixture's vocabulary, since `adapt` orders ties differently."""

    def __init__(self, job: Job, roots: Mapping[str, Any]) -> None:
        self.inputs: dict[str, Array] = {}  # each vocabulary as the bytes of JSON, since XLA takes no strings
        self._job = job

        layers = Inventory(roots).layers
        self._normalizations = [layer for layer in layers.values() if isinstance(layer, tf.keras.layers.Normalization)]
        for path, layer in layers.items():
            if isinstance(layer, _LOOKUPS):
                self._freeze_vocabulary(path, layer)

    def _freeze_vocabulary(self, path: str, layer: Any) -> None:
        name = "vocabulary_" + re.sub(r"\W", "_", path, flags=re.ASCII)
        own = _vocabulary(layer)
        self.inputs[name] = np.frombuffer(json.dumps(own).encode(), np.uint8)

        fixture = self._job.request.fixture
        if fixture is None or name not in fixture.inputs:
            return
        frozen = json.loads(arrays.load(self._job, fixture.inputs[name]).tobytes())
        if frozen != own:
            self._job.note(f"the vocabulary of {path} came out differently here, and was replaced by the frozen one")
            layer.set_vocabulary(**frozen)

    def follow_variables(self) -> None:
        """A Normalization layer computes from a copy of its variables, which has to be made anew."""
        for layer in self._normalizations:
            layer.finalize_state()
