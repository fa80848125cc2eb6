"""What the experiments inside a step have in common: a trial that can be looked into, and the tensors of one run."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..loaders.case import Case
from ..recording.recorder import Outputs, widen
from ..server.job import Job
from ..shared import names, scheme, text_arrays
from ..shared.messages import Json
from ..shared.scheme import Array
from ..tf.decisions import FREE
from ..tf.taps import Taps
from ..trial import Trial

_TAP = "tfmatrix_tap_"
_PIN = "tfmatrix_pin_"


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
    """Runs one step. Without `pins`, what it taps leaves as further outputs. Pins arrive as further inputs."""

    def __init__(self, job: Job, sparing: bool = False, pins: dict[str, Array] | None = None) -> None:
        self.taps = Taps(sparing)
        self.seen: list[Array] = []  # from the last call: the layers' outputs, and then the decisions
        self._is_pinned = pins is not None
        self._pin_inputs = {site: f"{_PIN}{index}" for index, site in enumerate(pins or {})}
        super().__init__(job, self._adapt)
        for site, pin in (pins or {}).items():
            self.inputs[self._pin_inputs[site]] = pin

    def free_pins(self) -> None:
        """Keep the pins in the graph, but have them hold nothing."""
        for name in self._pin_inputs.values():
            self.inputs[name] = np.full_like(self.inputs[name], FREE)

    def _adapt(self, case: Case) -> Case:
        take_pins = tf.autograph.experimental.do_not_convert(self._take_pins)
        add_taps = tf.autograph.experimental.do_not_convert(self._add_taps)
        own_step = case.step

        def step(*model: Any, **tensors: Any) -> Any:
            return add_taps(own_step(*model, **take_pins(tensors)))

        return dataclasses.replace(case, step=step, steps=1)

    def _take_pins(self, tensors: dict[str, Any]) -> dict[str, Any]:
        """Hand the pins to the taps, and return the case's own inputs."""
        own = dict(tensors)
        pins = {site: own.pop(name) for site, name in self._pin_inputs.items()}
        self.taps.begin(self.inventory.layers, pins)
        return own

    def _add_taps(self, returned: Any) -> Any:
        if self._is_pinned:
            return returned
        tapped = list(self.taps.outputs.values())
        tapped += [choice.taken for choice in self.taps.choices.values()]

        outputs = dict(_as_mapping(returned))
        for index, tensor in enumerate(tapped):
            outputs[f"{_TAP}{index}"] = tensor
        return outputs

    def call(self, inputs: dict[str, Array]) -> Outputs:
        returned = super().call(inputs)
        tapped = [name for name in returned if name.startswith(_TAP)]
        self.seen = [returned.pop(f"{_TAP}{index}") for index in range(len(tapped))]
        return returned
