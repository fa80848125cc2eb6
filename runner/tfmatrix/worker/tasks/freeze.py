"""Freeze a case's inputs and starting variables to bytes, and choose the size of its nudge."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from ..recording import arrays
from ..server.failure import CaseError, is_full_disk, is_of_the_machine
from ..server.job import Job
from ..shared import scheme
from ..shared.messages import FixtureSpec, Freeze, Frozen, RunAgain
from ..shared.push import SIXTEEN_BIT_DTYPES
from ..shared.scheme import Array
from ..shared.traits import Trait
from ..tf import randomness
from ..tf.ops_used import ops_used
from ..trial import Trial
from . import nudge_size
from .nudge_size import FULL_NUDGE, can_move
from .warm_up import warm_up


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
    job.begin_steps()
    return trial


def _unmeasured_fixture(trial: Trial) -> FixtureSpec:
    """Store the inputs and the variables that exist so far, with a nudge that is a guess."""
    variables = {} if trial.case.own_weights else trial.state.start
    values = [*trial.inputs.values(), *trial.state.start.values()]
    return FixtureSpec(
        scheme=scheme.SCHEME,
        inputs=arrays.save_all(trial.job, trial.inputs),
        variables=arrays.save_all(trial.job, variables),
        nudge=FULL_NUDGE,
        movable=any(map(can_move, values)),
        still=[name for name, value in trial.inputs.items() if value.dtype.kind == "f" and not can_move(value)],
        keras=bool(trial.inventory.layers or trial.inventory.optimizers),
    )


def _measured_fixture(trial: Trial) -> FixtureSpec:
    with ops_used() as used:
        if trial.case.first_step:
            warm_up(trial)
        plain, changed = nudge_size.outputs_and_updates(trial, 0, 1)
    for value in (*plain.values(), *trial.inputs.values()):
        if value is not None:
            used.dtypes.add(value.dtype.name)
    used.dtypes |= getattr(trial.model, "tfmatrix_dtypes", set())
    if used.dtypes & SIXTEEN_BIT_DTYPES == {"float16"}:
        used.traits.add(Trait.FLOAT16)

    # Made anew, since the first run may have made variables.
    fixture = dataclasses.replace(
        _unmeasured_fixture(trial),
        changed=sorted(changed),
        sixteen_bit=bool(used.dtypes & SIXTEEN_BIT_DTYPES),
        traits=sorted(trait.value for trait in used.traits),
        longest_sum=used.longest_sum,
        cross_entropy=used.cross_entropy(),
        bfloat16_products=used.bfloat16_products,
    )
    trial.job.report(Frozen(fixture, is_measured=True), provisional=True)

    nudging = nudge_size.choose(trial, plain, fixture.sixteen_bit, used.traits)
    if nudging is None:
        return fixture
    still = [name for name in fixture.still if name not in nudging.pushed]
    return dataclasses.replace(fixture, nudge=nudging.units, pushed=nudging.pushed, movable=True, still=still)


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
        if is_of_the_machine(error):  # another mode would meet it too
            return Frozen(fixture, is_measured=False, may_end_otherwise=True)
        return _try_next_mode(job, task, fixture)
