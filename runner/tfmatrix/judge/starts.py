"""Sketch a variable's starting values for arms of scheme 1, which did not record what the step changed."""

import functools
from collections.abc import Sequence

import numpy as np

from tfmatrix.judge.elementwise import full_values
from tfmatrix.judge.tensors import Floats, TensorRuns, eps_of
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged, Summary
from tfmatrix.store.results import LoadedArm
from tfmatrix.worker.shared import names, scheme
from tfmatrix.worker.shared.scheme import Array

_RUNS = (0, *scheme.NUDGES)
_BFLOAT16_MISSING_BITS = 16


def sketches(name: str, arms: Sequence[LoadedArm]) -> Floats | None:
    """Return a row for the unnudged run and one for each nudge, or None if they are not needed or not to be had."""
    for arm in arms:
        if _lacks_update(name, arm):
            return _sketches_of(name, arm)
    return None


def _lacks_update(name: str, arm: LoadedArm) -> bool:
    """Say whether a tensor is a float variable whose update the arm's scheme does not record."""
    under = scheme.SCHEMES.get(arm.evidence.scheme)
    if not names.is_variable(name) or arm.fixture is None or under is None or under.records_parts:
        return False
    tensor = arm.evidence.tensors.get(name)
    return tensor is not None and eps_of(tensor.runs[0].dtype) > 0


def _sketches_of(name: str, arm: LoadedArm) -> Floats | None:
    tensor = arm.evidence.tensors[name]
    if tensor.start:
        unnudged, _, *nudged = tensor.start
        return TensorRuns([unnudged, *nudged], arm.values).stack(len(_RUNS), second=False)

    assert arm.fixture
    path = names.variable_path(name)
    after = tensor.runs[0]
    loaded = arm.evidence.tensors.get(names.of_loaded(path))
    if loaded:
        return _from_loaded(arm, loaded.runs[0], after, arm.fixture.nudge)

    stored = arm.fixture.variables.get(path)
    if stored is None or (stored.dtype, tuple(stored.shape)) != (after.dtype, after.shape):
        return None
    return _from_fixture(arm.store, stored.blob, stored.dtype, arm.fixture.nudge)


def _from_loaded(arm: LoadedArm, loaded: Summary, after: Summary, units: int) -> Floats | None:
    values = full_values(arm, loaded)
    if values is None or loaded.shape != after.shape or loaded.dtype not in ("float32", "float64"):
        return None
    return _nudged_sketches(values.astype(loaded.dtype), units)


@functools.lru_cache(maxsize=1024)  # every row of a case has the same fixture
def _from_fixture(store: ContentStore, blob: str, dtype: str, units: int) -> Floats | None:
    try:
        data = store.blob(blob)
    except Damaged:
        return None

    if dtype == "bfloat16":  # numpy does not know it, but it is the top half of a float32
        widened = np.frombuffer(data, np.uint16).astype(np.uint32) << _BFLOAT16_MISSING_BITS
        return _nudged_sketches(widened.view(np.float32), units)
    return _nudged_sketches(np.frombuffer(data, dtype), units)


def _nudged_sketches(start: Array, units: int) -> Floats:
    rows = []
    for number in _RUNS:
        values = scheme.real_values(scheme.nudge(start, number, units))
        rows.append(scheme.sketch(np.nan_to_num(values, nan=0, posinf=0, neginf=0)))
    return np.array(rows)
