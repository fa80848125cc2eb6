"""Freeze a case's inputs and starting variables to bytes, and choose the size of its nudge."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..recording import arrays
from ..recording.recorder import Outputs, widen
from ..server.failure import CaseError, is_full_disk
from ..server.job import Job
from ..shared import scheme
from ..shared.wire import Json
from ..tf import randomness
from ..tf.state import same_bits
from ..trial import Trial

# A step may work in only one of these: tf.gradients needs a graph, and a channels-first convolution may too.
_MODES = ("eager", "graph", "session")
_SIZES = (1024, 128, 16, 1)
_SIXTEEN_BIT_SIZE = 65536
_LARGEST_MOVE = 0.02


def _inputs(trial: Trial) -> dict[str, Any]:
    randomness.seed()
    given = trial.case.inputs()
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise CaseError("inputs() must return a dict of names and numpy arrays")
    try:
        return {name: arrays.as_array(value) for name, value in given.items()}
    except (TypeError, ValueError) as error:
        raise CaseError(f"inputs() must return numpy arrays of numbers or strings: {error}") from error


@contextlib.contextmanager
def dtypes_used() -> Iterator[set[str]]:
    """The dtypes that ops produce within the block, run or traced."""
    seen: set[str] = set()
    try:
        from tensorflow.python.framework import op_callbacks
    except ImportError:
        yield seen
        return

    def watch(op: str, inputs: Any, attrs: Any, results: Any, op_name: Any = None, graph: Any = None) -> None:
        seen.update(result.dtype.name for result in results)

    watching = hasattr(op_callbacks, "add_op_callback")
    if watching:
        op_callbacks.add_op_callback(watch)
    try:
        yield seen
    finally:
        if watching:
            op_callbacks.remove_op_callback(watch)


def _everything(trial: Trial, number: int, units: int) -> tuple[Outputs, set[str]]:
    returned = trial.run(number, units)
    now, changed = trial.variables()
    return {**returned, **{f"variables/{name}": now[name] for name in changed}}, changed


def _typical_move(plain: Outputs, nudged: Outputs) -> float:
    """The relative move that the tensors holding half of all values stay under."""
    moves = []
    for name, before in plain.items():
        after = nudged.get(name)
        if before is None or after is None or before.shape != after.shape or widen(before).dtype.kind not in "fc":
            continue
        a, b = (scheme.sketch(np.nan_to_num(scheme.real_values(widen(value)))) for value in (before, after))
        moves.append((float(np.linalg.norm(a - b) / (np.linalg.norm(a) or 1)), before.size))
    left = sum(size for _, size in moves) / 2
    for move, size in sorted(moves):
        left -= size
        if left <= 0:
            return move
    return 0.0


def _choose_nudge(trial: Trial, plain: Outputs, sixteen_bit: bool) -> int:
    for units in (_SIXTEEN_BIT_SIZE, *_SIZES[1:-1]) if sixteen_bit else _SIZES[:-1]:
        with contextlib.suppress(Exception):  # a step that checks its inputs may still take a smaller nudge
            if _typical_move(plain, _everything(trial, 1, units)[0]) < _LARGEST_MOVE:
                return units
    return _SIZES[-1]


def _fixture(trial: Trial) -> Json:
    job, case = trial.job, trial.case
    values = {**trial.inputs, **{f"variables/{name}": value for name, value in trial.state.start.items()}}
    moved = {name: not same_bits(value, scheme.nudge(value, 1, 1)) for name, value in values.items()}
    own = {} if case.own_weights else trial.state.start
    return {
        "scheme": scheme.SCHEME,
        "inputs": {name: arrays.save(job, value) for name, value in trial.inputs.items()},
        "variables": {name: arrays.save(job, value) for name, value in own.items()},
        "nudge": _SIZES[0],
        "movable": any(moved.values()),
        "still": [name for name, value in trial.inputs.items() if value.dtype.kind == "f" and not moved[name]],
        "keras": bool(trial.inventory.layers or trial.inventory.optimizers),
    }


def _measure(trial: Trial) -> Json:
    with dtypes_used() as dtypes:
        plain, changed = _everything(trial, 0, 1)
    dtypes |= {value.dtype.name for value in (*plain.values(), *trial.inputs.values()) if value is not None}
    sixteen_bit = bool((dtypes | getattr(trial.model, "tfmatrix_dtypes", set())) & {"float16", "bfloat16"})
    fixture = {**_fixture(trial), "changed": sorted(changed), "sixteen_bit": sixteen_bit}
    trial.job.report({"fixture": fixture, "provisional": True})
    return {**fixture, "nudge": _choose_nudge(trial, plain, sixteen_bit)} if fixture["movable"] else fixture


def freeze(job: Job) -> Json:
    mode, earlier = job.request.get("mode", _MODES[0]), job.request.get("earlier")
    if earlier:
        job.report({"fixture": earlier, "provisional": True})
    try:
        trial = Trial(job, mode)
        trial.inputs = (
            {name: arrays.load(job, s) for name, s in earlier["inputs"].items()} if earlier else _inputs(trial)
        )
        trial.build()
    except Exception as error:
        if earlier and not is_full_disk(error):
            return {"fixture": earlier}
        raise
    fixture = earlier or _fixture(trial)
    job.report({"fixture": fixture, "provisional": True})  # stands if the step hangs or dies
    try:
        return {"fixture": _measure(trial)}
    except (Exception, SystemExit) as error:
        if is_full_disk(error):
            raise
        later = _MODES[_MODES.index(mode) + 1 :]
        return {"again": {"mode": later[0], "earlier": fixture}} if later else {"fixture": fixture}
