"""Take the part of a case that can be shipped: its whole step if that only infers, and or else its models."""

from __future__ import annotations

import contextlib
import functools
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
from .model_calls import ModelCall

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
    if not trial.case.wrap or trial.case.supervisor or trial.job.fixture.changed:
        return False

    gradients: list[None] = []
    with contextlib.ExitStack() as stack:
        for owner, name in ((tf.GradientTape, "gradient"), (tf, "gradients"), (tf.compat.v1, "gradients")):
            stack.enter_context(guards.before(owner, name, lambda *_, **__: gradients.append(None)))
        trial.run(0)
    return not gradients and not streams.STREAMS


def _of_models(trial: Trial, calls: Sequence[ModelCall]) -> Inference:
    paths = {id(layer): path for path, layer in trial.inventory.layers.items()}
    by_name = {}
    for number, call in enumerate(calls, start=1):
        name = "output" if len(calls) == 1 else paths.get(id(call.model)) or f"model {number}"
        by_name[name] = call

    def infer(*tensors: Any) -> dict[str, Any]:
        remaining = list(tensors)
        outputs = {}
        for name, call in by_name.items():
            outputs[name] = call.infer(remaining[: len(call.inputs)])
            del remaining[: len(call.inputs)]
        return outputs

    def begin(nudge: int) -> list[Array]:
        nudged = functools.partial(_nudged, nudge=nudge, units=trial.units)
        inputs = []
        for call in calls:
            trial.runner.write(zip(call.variables, nudged(call.weights)))
            inputs += nudged(call.inputs)
        return inputs

    models = {"": calls[0].model} if len(calls) == 1 else {name: call.model for name, call in by_name.items()}
    noun = "the model" if len(calls) == 1 else f"the {len(calls)} models"
    coverage = f"{_ALONE}: {noun} that the code calls, with training off"
    return Inference(infer, begin, Inventory(models).layers, coverage)


def _nudged(values: Sequence[Array], nudge: int, units: int) -> list[Array]:
    numbered = {str(place): value for place, value in enumerate(values)}
    return list(push.nudge_inputs(numbered, nudge, units, pushed=()).values())


def take(trial: Trial) -> Inference:
    """`trial` is built, and runs op by op."""
    if trial.case.infer:
        return _from_fixture(trial, trial.case.infer, f"{_ALONE}, so no gradient is compared")
    if _only_infers(trial):
        return _from_fixture(trial, trial.case.step, _ALONE)

    # A script that does not train may call its model once to build it, before it has its weights and its data.
    is_whole_script = trial.case.supervisor is not None and trial.case.first_step is None
    calls = model_calls.made_by(trial, prefers_last=is_whole_script)
    if not calls:
        raise Unsupported("only inference is converted, and this step does more, and calls no Keras model or tf.Module")
    return _of_models(trial, calls)
