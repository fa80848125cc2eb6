"""Take the part of a case that can be shipped: its whole step if that only infers, and or else its models."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable

import tensorflow as tf

from ..server.failure import Unsupported
from ..shared import push
from ..shared.scheme import Array
from ..tf import guards
from ..tf.draws import streams
from ..tf.variables import Inventory
from ..trial import Trial
from . import model_calls
from .model_calls import CalledModel

_ALONE = "a converted model's row covers inference alone"


@dataclass(frozen=True)
class Inference:
    function: Callable[..., Any]  # it takes the tensors that `begin` lists
    begin: Callable[[int], list[Array]]  # puts the weights under a nudge, and returns the inputs under the same
    layers: Mapping[str, Any]  # by their paths
    coverage: str  # what a row says of it


def _from_fixture(trial: Trial, function: Callable[..., Any], coverage: str) -> Inference:
    arguments = [trial.model] if trial.case.build else []
    names = list(trial.inputs)

    def call(*tensors: Any) -> Any:
        return function(*arguments, **dict(zip(names, tensors)))

    def begin(nudge: int) -> list[Array]:
        return list(trial.begin(nudge, trial.units).values())

    return Inference(call, begin, trial.inventory.layers, coverage)


def _only_infers(trial: Trial) -> bool:
    """Run the step, and see that it takes no gradient, changes no variable and drops nothing out."""
    if trial.case.supervisor or trial.job.fixture.changed:
        return False

    gradients: list[None] = []
    with contextlib.ExitStack() as stack:
        for owner, name in ((tf.GradientTape, "gradient"), (tf, "gradients"), (tf.compat.v1, "gradients")):
            stack.enter_context(guards.before(owner, name, lambda *_, **__: gradients.append(None)))
        trial.run(0)
    return not gradients and not streams.STREAMS


def _can_be_traced(whole_step: Inference) -> bool:
    """A step with `WRAP = False` may use numpy or `predict`, or it may only have a tf.function of its own."""
    tf.config.run_functions_eagerly(False)
    try:
        tf.function(whole_step.function).get_concrete_function(*map(tf.convert_to_tensor, whole_step.begin(0)))
    except Exception:
        return False
    return True


def _of_models(trial: Trial, models: Sequence[CalledModel]) -> Inference:
    paths = {id(layer): path for path, layer in trial.inventory.layers.items()}
    by_name = {}
    for number, called in enumerate(models, start=1):
        name = "output" if len(models) == 1 else paths.get(id(called.model)) or f"model {number}"
        by_name[name] = called

    calls = {}
    for name, called in by_name.items():
        for number, call in enumerate(called.calls, start=1):
            calls[name if number == 1 else f"{name}, call {number}"] = call

    def infer(*tensors: Any) -> dict[str, Any]:
        remaining = list(tensors)
        outputs = {}
        for name, call in calls.items():
            outputs[name] = call.infer(remaining[: len(call.inputs)])
            del remaining[: len(call.inputs)]
        return outputs

    def begin(nudge: int) -> list[Array]:
        for called in models:
            trial.runner.write(zip(called.variables, _nudged(called.weights, nudge, trial.units)))
        inputs = [value for call in calls.values() for value in call.inputs]
        return _nudged(inputs, nudge, trial.units)

    roots = {"" if len(models) == 1 else name: called.model for name, called in by_name.items()}
    return Inference(infer, begin, Inventory(roots).layers, _coverage_of(models))


def _coverage_of(models: Sequence[CalledModel]) -> str:
    parts = []
    for called in models:
        count = len(called.calls)
        share = f"{count} of the {count + called.calls_left_out}" if called.calls_left_out else f"{count}"
        parts.append(f"{share} {'call' if count == 1 else 'calls'} of {type(called.model).__name__}")
    return f"{_ALONE}: {' and '.join(parts)}, with training off; the code around that was not converted"


def _nudged(values: Sequence[Array], nudge: int, units: int) -> list[Array]:
    numbered = {str(place): value for place, value in enumerate(values)}
    return list(push.nudge_inputs(numbered, nudge, units, pushed=()).values())


def take(trial: Trial) -> Inference:
    """`trial` is built, and runs op by op."""
    if trial.case.infer:
        return _from_fixture(trial, trial.case.infer, f"{_ALONE}, so no gradient is compared")
    if _only_infers(trial):
        whole_step = _from_fixture(trial, trial.case.step, _ALONE)
        if trial.case.wrap or _can_be_traced(whole_step):
            return whole_step

    is_whole_script = trial.case.supervisor is not None and trial.case.first_step is None
    models = model_calls.made_by(trial, trains=not is_whole_script)
    if not models:
        raise Unsupported("the code cannot be converted whole, and calls no Keras model or tf.Module on tensors")
    return _of_models(trial, models)
