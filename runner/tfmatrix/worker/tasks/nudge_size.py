"""Choose how a fixture is nudged: by how much, and which of its tensors get a push."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..recording.recorder import Outputs, widen
from ..shared import names, push, scheme
from ..shared.scheme import Array
from ..shared.traits import Trait
from ..tf.state import same_bits
from ..trial import Trial

# The sizes of a nudge, in units in the last place. The first under which the outputs move little is taken, or else
# the last.
FULL_NUDGE = 1024
_NUDGES = (FULL_NUDGE, 128, 16, 1)
_SIXTEEN_BIT_NUDGES = (65536, 8192)  # the casts of a 16-bit step swallow a smaller one
_LITTLE_MOVE = 0.02
_LARGEST_MEASURED = 1e30  # a larger value is a mask, and its square may overflow


class Nudging(NamedTuple):
    units: int
    pushed: list[str]


def can_move(value: Array) -> bool:
    return not same_bits(value, scheme.nudge(value, 1, 1))


def outputs_and_updates(trial: Trial, nudge: int, units: int) -> tuple[Outputs, set[str]]:
    """Run the step. Returns its outputs together with the variables that it changed, and the names of those."""
    outputs = trial.run(nudge, units)
    values, changed = trial.variables()
    for name in changed:
        outputs[names.of_variable(name)] = values[name]
    return outputs, changed


def choose(trial: Trial, plain: Outputs, sixteen_bit: bool, traits: Collection[Trait]) -> Nudging | None:
    """Try nudges on a step whose unnudged outputs are `plain`. Returns None if nothing can be moved."""
    *sizes, smallest = _SIXTEEN_BIT_NUDGES if sixteen_bit else _NUDGES
    always_pushed = _sixteen_bit_tensors(trial)
    round_ones = _round_variables(trial, traits) + _round_inputs(trial, traits)

    # Round values get their push only if the step takes it calmly. It does not where they are counts, for example.
    if round_ones:
        trial.pushed = always_pushed + round_ones
        others = {name: value for name, value in plain.items() if name not in round_ones}
        units = _first_that_moves_little(trial, others, sizes)
        if units:
            return Nudging(units, sorted(trial.pushed))

    trial.pushed = always_pushed
    values = [*trial.inputs.values(), *trial.state.start.values()]
    supervisor = trial.case.supervisor
    moves_others = supervisor is not None and supervisor.moves_values_itself()
    if not always_pushed and not moves_others and not any(map(can_move, values)):
        return None
    return Nudging(_first_that_moves_little(trial, plain, sizes) or smallest, sorted(always_pushed))


def _trainable(trial: Trial) -> dict[str, Array]:
    """Return the starting values of the trainable variables, under the names that they have as tensors."""
    found = {}
    for path, value in trial.state.start.items():
        if trial.state.named[path].trainable:
            found[names.of_variable(path)] = value
    return found


def _sixteen_bit_tensors(trial: Trial) -> list[str]:
    found = []
    for name, value in {**trial.inputs, **_trainable(trial)}.items():
        is_sixteen_bit = value.dtype.name in push.SIXTEEN_BIT_DTYPES
        if is_sixteen_bit and not same_bits(value, push.push(value, 1, 1, moves_zeros=False)):
            found.append(name)
    return found


def _is_round(value: Array) -> bool:
    return value.dtype.name in ("float32", "float64") and not can_move(value)


def _round_variables(trial: Trial, traits: Collection[Trait]) -> list[str]:
    """Name the round trainable variables, but not a network's biases: a fault at exactly zero should stay."""
    trainable = _trainable(trial)
    round_ones = [name for name, value in trainable.items() if _is_round(value)]

    is_network = any(value.ndim > 1 and can_move(value) for value in trainable.values())
    if is_network and Trait.SOLVES not in traits:
        return [name for name in round_ones if trainable[name].size == 1]
    return round_ones


def _round_inputs(trial: Trial, traits: Collection[Trait]) -> list[str]:
    """Name the round inputs of a step that solves. In any other step, their round-off stays under the rule's floor."""
    if Trait.SOLVES not in traits:
        return []
    return [name for name, value in trial.inputs.items() if _is_round(value) and value.any()]


def _first_that_moves_little(trial: Trial, plain: Outputs, sizes: list[int]) -> int | None:
    for units in sizes:
        with contextlib.suppress(Exception):  # a step that checks its inputs may still take a smaller nudge
            nudged, _ = outputs_and_updates(trial, 1, units)
            if _typical_move(plain, nudged) < _LITTLE_MOVE:
                return units
    return None


def _relative_move(before: Array, after: Array) -> float:
    def sketched(value: Array) -> Array:
        values = scheme.real_values(widen(value))
        is_measurable = np.abs(values) < _LARGEST_MEASURED
        return scheme.sketch(np.where(is_measurable, values, 0))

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
