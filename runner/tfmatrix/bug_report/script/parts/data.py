"""The fixture, and the values that the other cell recorded."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from . import given
from .opening import SCRIPT_FOLDER, give_up

if given.data.cannot_do_without_fixture:
    give_up("the results that this script was made from lack the case's inputs and weights")

if given.data.can_do_without_file:
    FROZEN_INPUTS: Any = None  # without the file, the case's own seeded values stand in
    FROZEN_WEIGHTS: Any = []
    if os.path.exists(os.path.join(SCRIPT_FOLDER, "reproduce.npz")):
        STORED = np.load(os.path.join(SCRIPT_FOLDER, "reproduce.npz"))
        FROZEN_INPUTS = given.data.inputs
        if given.data.has_weights:
            FROZEN_WEIGHTS = given.data.weights
else:
    STORED = np.load(os.path.join(SCRIPT_FOLDER, "reproduce.npz"))
    if given.data.has_fixture:
        FROZEN_INPUTS = given.data.inputs
        FROZEN_WEIGHTS = given.data.weights


def recorded_values() -> dict[str, Any]:
    if given.data.recorded_imports_tensorflow:
        import tensorflow as tf  # numpy has no bfloat16
    return given.data.recorded
