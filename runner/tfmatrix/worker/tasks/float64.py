"""Run a case in float64, from the fixture's float32 values."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
import tensorflow as tf

from ..loaders.case import Case
from ..server.job import Job, Unsupported
from ..shared.scheme import Array
from ..shared.wire import Json
from ..trial import Trial
from .freeze import dtypes_used
from .inside import one_run, sketched

_WIDER = {"float32": np.float64, "complex64": np.complex128}
_NARROW = {"float32", "complex64", "float16", "bfloat16"}


class _WideTensorFlow(types.ModuleType):
    """What the case's own code sees as `tf`, so that its casts and constants widen too."""

    float32, complex64 = tf.float64, tf.complex128

    def __getattr__(self, name: str) -> Any:
        return getattr(tf, name)


def _adapt(case: Case) -> Case:
    case.namespace.update({name: _WideTensorFlow("tf") for name, value in case.namespace.items() if value is tf})
    return case


def _widened(values: dict[str, Array]) -> dict[str, Array]:
    return {name: value.astype(_WIDER.get(value.dtype.name, value.dtype)) for name, value in values.items()}


def run(job: Job) -> Json:
    tf.keras.backend.set_floatx("float64")
    if hasattr(tf.keras, "ops"):  # Keras 3 keeps its first policy; in Keras 2 it follows floatx
        tf.keras.mixed_precision.set_global_policy("float64")
    trial = Trial(job, job.request["mode"], _adapt)
    if trial.case.own_weights:
        raise Unsupported("the case loads its own weights")
    trial.inputs = _widened(trial.inputs)
    trial.build()
    trial.state.frozen = _widened(trial.state.frozen or {})
    trial.state.take_stock(trial.inventory, trial.runner.read)
    with dtypes_used() as dtypes:
        values = one_run(trial)
    if trial.state.unmatched():
        raise Unsupported(f"the variable {min(trial.state.unmatched())} does not follow Keras's floatx")
    sketches = {name: sketched(v) for name, v in values.items() if v is not None and v.dtype in _WIDER.values()}
    return {"extra": {"sketches": sketches, "narrow": sorted(dtypes & _NARROW)}}
