"""What the experiments inside a step have in common: a trial that can be looked into, and the tensors of one run."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..keras_backends.taps import BackendTaps
from ..loaders.case import Case
from ..recording.recorder import Outputs, widen
from ..server.job import Job
from ..shared import names, scheme, text_arrays
from ..shared.messages import Json
from ..shared.scheme import Array
from ..tf.taps import Taps
from ..trial import Trial

_TAP = "tfmatrix_tap_"


def sketched(value: Array) -> Json:
    return text_arrays.pack(scheme.sketch(scheme.real_values(widen(value))))


def one_run(trial: Trial, wanted: list[str]) -> dict[str, Array]:
    """Run the step on the fixture, and return those of its outputs and variables that are `wanted`."""
    values = trial.run(0)
    for name, value in trial.variables().values.items():
        values[names.of_variable(name)] = value
    return {name: values[name] for name in wanted if values.get(name) is not None}


def _as_mapping(returned: Any) -> Mapping[Any, Any]:
    """Put what a step returned into a mapping, in which its outputs get the names that they had without it."""
    if returned is None:
        return {}
    if isinstance(returned, Mapping):
        return returned
    if hasattr(returned, "_fields"):
        return returned._asdict()
    return {"output": returned}


class TappedTrial(Trial):
    """Runs one step. The outputs of its layers leave it as further outputs."""

    def __init__(self, job: Job, sparing: bool, returns_layers: bool) -> None:
        self._returns_layers = returns_layers
        self.taps = Taps(sparing)
        self.seen: list[Array] = []  # the layers' outputs in the last call
        super().__init__(job, self._adapt)

    def _adapt(self, case: Case) -> Case:
        begin_taps = tf.autograph.experimental.do_not_convert(self._begin_taps)
        add_taps = tf.autograph.experimental.do_not_convert(self._add_taps)
        own_step = case.step

        def step(*model: Any, **tensors: Any) -> Any:
            begin_taps()
            return add_taps(own_step(*model, **tensors))

        return dataclasses.replace(case, step=step, steps=1)

    def _begin_taps(self) -> None:
        self.taps.begin(self.inventory.layers)

    def _add_taps(self, returned: Any) -> Any:
        outputs = dict(_as_mapping(returned))
        for index, tensor in enumerate(self.taps.outputs.values()):
            outputs[f"{_TAP}{index}"] = tensor
        return outputs

    def call(self, inputs: dict[str, Array]) -> Outputs:
        returned = super().call(inputs)
        tapped = [name for name in returned if name.startswith(_TAP)]
        self.seen = [returned.pop(f"{_TAP}{index}") for index in range(len(tapped))]
        if self._returns_layers:
            returned.update(zip(map(names.of_layer_output, self.taps.outputs), self.seen))
        return returned


class BackendTappedTrial(Trial):
    """The same where Keras is on JAX or PyTorch."""

    def __init__(self, job: Job, returns_layers: bool) -> None:
        self._returns_layers = returns_layers
        self.taps = BackendTaps()
        self.seen: list[Array] = []
        super().__init__(job, lambda case: dataclasses.replace(case, steps=1))

    def call(self, inputs: dict[str, Array]) -> Outputs:
        self.taps.begin(self.inventory.layers)
        returned = super().call(inputs)
        self.seen = list(self.taps.outputs.values())
        if self._returns_layers:
            returned.update(zip(map(names.of_layer_output, self.taps.outputs), self.seen))
        return returned
