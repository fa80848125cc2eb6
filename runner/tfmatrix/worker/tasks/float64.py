"""Run a case in float64, from the fixture's float32 values."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
import tensorflow as tf

from ..loaders.case import Case
from ..server.failure import Unsupported
from ..server.job import Job
from ..shared.messages import Observation, RunInFloat64
from ..shared.scheme import Array
from ..tf.ops_used import ops_used
from ..trial import Trial
from .tapped import one_run, sketched

_WIDER = {"float32": np.float64, "complex64": np.complex128}
_NARROW = {"float32", "complex64", "float16", "bfloat16"}


class _WideTensorFlow(types.ModuleType):
    """What the case's own code sees as `tf`, so that its casts and constants widen too."""

    float32 = tf.float64
    complex64 = tf.complex128

    def __getattr__(self, name: str) -> Any:
        return getattr(tf, name)


def _with_wide_tensorflow(case: Case) -> Case:
    for name, value in case.namespace.items():
        if value is tf:
            case.namespace[name] = _WideTensorFlow("tf")
    return case


def _widened(values: dict[str, Array]) -> dict[str, Array]:
    return {name: value.astype(_WIDER.get(value.dtype.name, value.dtype)) for name, value in values.items()}


def _wide_trial(job: Job) -> Trial:
    tf.keras.backend.set_floatx("float64")
    if hasattr(tf.keras, "ops"):  # Keras 3 keeps its first policy; in Keras 2 it follows floatx
        tf.keras.mixed_precision.set_global_policy("float64")

    trial = Trial(job, _with_wide_tensorflow)
    if trial.case.own_weights:
        raise Unsupported("the case loads its own weights")
    trial.inputs = _widened(trial.inputs)
    trial.build()

    trial.state.frozen = _widened(trial.state.frozen or {})
    trial.state.take_stock(trial.inventory, trial.runner.read)
    return trial


def run(job: Job, task: RunInFloat64) -> Observation:
    trial = _wide_trial(job)
    with ops_used() as used:
        values = one_run(trial, task.names)

    unmatched = trial.state.unmatched()
    if unmatched:
        raise Unsupported(f"the variable {min(unmatched)} does not follow Keras's floatx")

    sketches = {name: sketched(value) for name, value in values.items() if value.dtype in _WIDER.values()}
    return Observation({"sketches": sketches, "narrow": sorted(used.dtypes & _NARROW)})
