"""Freeze a case's inputs and starting variables to bytes, and choose the size of its nudge."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np

from ..recording import arrays
from ..recording.recorder import Outputs, widen
from ..server.failure import CaseError, is_full_disk
from ..server.job import Job
from ..shared import names, scheme
from ..shared.messages import FixtureSpec, Freeze, Frozen, RunAgain
from ..shared.scheme import Array
from ..tf import randomness
from ..tf.dtypes import dtypes_used
from ..tf.state import same_bits
from ..trial import Trial

# The sizes of a nudge, in units in the last place. The first under which the outputs move little is taken.
_FULL_NUDGE = 1024
_FULL_SIXTEEN_BIT_NUDGE = 65536  # the casts of a 16-bit step swallow less than this
_SMALLER_NUDGES = (128, 16)
_SMALLEST_NUDGE = 1
_LITTLE_MOVE = 0.02

_SIXTEEN_BIT_DTYPES = {"float16", "bfloat16"}


def _make_inputs(trial: Trial) -> dict[str, Array]:
    randomness.seed()
    given = trial.case.inputs()
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise CaseError("inputs() must return a dict of names and numpy arrays")
    try:
        return {name: arrays.as_array(value) for name, value in given.items()}
    except (TypeError, ValueError) as error:
        raise CaseError(f"inputs() must return numpy arrays of numbers or strings: {error}") from error


def _build(job: Job, earlier: FixtureSpec | None) -> Trial:
    trial = Trial(job)
    if earlier:
        trial.inputs = arrays.load_all(job, earlier.inputs)
    else:
        trial.inputs = _make_inputs(trial)
    trial.build()
    return trial


def _can_move(value: Array) -> bool:
    return not same_bits(value, scheme.nudge(value, 1, 1))


def _unmeasured_fixture(trial: Trial) -> FixtureSpec:
    """Store the inputs and the variables that exist so far, with a nudge that is a guess."""
    variables = {} if trial.case.own_weights else trial.state.start
    values = [*trial.inputs.values(), *trial.state.start.values()]
    return FixtureSpec(
        scheme=scheme.SCHEME,
        inputs=arrays.save_all(trial.job, trial.inputs),
        variables=arrays.save_all(trial.job, variables),
        nudge=_FULL_NUDGE,
        movable=any(map(_can_move, values)),
        still=[name for name, value in trial.inputs.items() if value.dtype.kind == "f" and not _can_move(value)],
        keras=bool(trial.inventory.layers or trial.inventory.optimizers),
    )


def _outputs_and_updates(trial: Trial, nudge: int, units: int) -> tuple[Outputs, set[str]]:
    """Run the step. Returns its outputs together with the variables that it changed, and the names of those."""
    outputs = trial.run(nudge, units)
    values, changed = trial.variables()
    for name in changed:
        outputs[names.of_variable(name)] = values[name]
    return outputs, changed


def _relative_move(before: Array, after: Array) -> float:
    def sketched(value: Array) -> Array:
        return scheme.sketch(np.nan_to_num(scheme.real_values(widen(value))))

    start = sketched(before)
    return float(np.linalg.norm(start - sketched(after)) / (np.linalg.norm(start) or 1))


def _typical_move(plain: Outputs, nudged: Outputs) -> float:
    """The relative move that the tensors holding half of all values stay under."""
    moves = []
    for name, before in plain.items():
        after = nudged.get(name)
        if before is None or after is None or before.shape != after.shape:
            continue
        if widen(before).dtype.kind in "fc":
            moves.append((_relative_move(before, after), before.size))

    values_left = sum(size for _, size in moves) / 2
    for move, size in sorted(moves):
        values_left -= size
        if values_left <= 0:
            return move
    return 0.0


def _choose_nudge(trial: Trial, plain: Outputs, sixteen_bit: bool) -> int:
    largest = _FULL_SIXTEEN_BIT_NUDGE if sixteen_bit else _FULL_NUDGE
    for units in (largest, *_SMALLER_NUDGES):
        with contextlib.suppress(Exception):  # a step that checks its inputs may still take a smaller nudge
            if _moves_little(trial, plain, units):
                return units
    return _SMALLEST_NUDGE


def _moves_little(trial: Trial, plain: Outputs, units: int) -> bool:
    nudged, _ = _outputs_and_updates(trial, 1, units)
    return _typical_move(plain, nudged) < _LITTLE_MOVE


def _measured_fixture(trial: Trial) -> FixtureSpec:
    with dtypes_used() as dtypes:
        plain, changed = _outputs_and_updates(trial, 0, 1)
    for value in (*plain.values(), *trial.inputs.values()):
        if value is not None:
            dtypes.add(value.dtype.name)
    dtypes |= getattr(trial.model, "tfmatrix_dtypes", set())
    sixteen_bit = bool(dtypes & _SIXTEEN_BIT_DTYPES)

    # Made anew, since the first run may have made variables.
    fixture = dataclasses.replace(_unmeasured_fixture(trial), changed=sorted(changed), sixteen_bit=sixteen_bit)
    if not fixture.movable:
        return fixture
    trial.job.report(Frozen(fixture, is_measured=True), provisional=True)
    return dataclasses.replace(fixture, nudge=_choose_nudge(trial, plain, sixteen_bit))


def _try_next_mode(job: Job, task: Freeze, fixture: FixtureSpec) -> Frozen | RunAgain:
    if not task.other_modes:
        return Frozen(fixture, is_measured=False)
    mode, *rest = task.other_modes
    return RunAgain(dataclasses.replace(job.request, mode=mode, task=Freeze(rest, earlier=fixture)))


def run(job: Job, task: Freeze) -> Frozen | RunAgain:
    if task.earlier:
        job.report(Frozen(task.earlier, is_measured=False), provisional=True)
    try:
        trial = _build(job, task.earlier)
    except Exception as error:
        if task.earlier and not is_full_disk(error):
            return Frozen(task.earlier, is_measured=False)
        raise

    fixture = task.earlier or _unmeasured_fixture(trial)
    job.report(Frozen(fixture, is_measured=False), provisional=True)
    try:
        return Frozen(_measured_fixture(trial), is_measured=True)
    except (Exception, SystemExit) as error:
        if is_full_disk(error):
            raise
        return _try_next_mode(job, task, fixture)
