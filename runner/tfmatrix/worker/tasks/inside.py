"""Two experiments inside a step: watch its layers and decisions, or pin the decisions to another arm's."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..loaders.case import Case
from ..recording import arrays
from ..recording.recorder import Outputs, widen
from ..server.job import Job
from ..shared import scheme, text_arrays
from ..shared.scheme import Array
from ..shared.wire import Json
from ..tf.decisions import FREE
from ..tf.taps import Taps
from ..trial import Trial
from . import arm

_TAP, _PIN = "tfmatrix_tap_", "tfmatrix_pin_"


def sketched(value: Array) -> Json:
    return text_arrays.pack(scheme.sketch(scheme.real_values(widen(value))))


def one_run(trial: Trial) -> Outputs:
    """The unnudged run's outputs and variables, as far as the request names them."""
    values = {**trial.run(0), **{f"variables/{name}": value for name, value in trial.variables()[0].items()}}
    return {name: values[name] for name in trial.job.request["names"] if values.get(name) is not None}


def _as_mapping(returned: Any) -> Mapping[Any, Any]:
    """A mapping whose outputs get the names that they had without it."""
    if returned is None or isinstance(returned, Mapping):
        return returned or {}
    return returned._asdict() if hasattr(returned, "_fields") else {"output": returned}


class _Tapped(Trial):
    """Runs one step. Its taps leave as further outputs, and its pins arrive as further inputs."""

    def __init__(self, job: Job, pins: dict[str, Array] | None = None) -> None:
        self.taps, self.pins = Taps(job.request.get("sparing", False)), pins
        self.seen: list[Array] = []
        super().__init__(job, job.request["mode"], self._adapt)
        self.inputs.update({f"{_PIN}{index}": pin for index, pin in enumerate((pins or {}).values())})

    def _adapt(self, case: Case) -> Case:
        unconverted = tf.autograph.experimental.do_not_convert
        begin, finish, inner = unconverted(self._begin), unconverted(self._finish), case.step

        def step(*model: Any, **tensors: Any) -> Any:
            return finish(inner(*model, **begin(tensors)))

        return dataclasses.replace(case, step=step, steps=1)

    def _begin(self, tensors: dict[str, Any]) -> dict[str, Any]:
        pins = {site: tensors[f"{_PIN}{index}"] for index, site in enumerate(self.pins or {})}
        self.taps.begin(self.inventory.layers, pins)
        return {name: tensor for name, tensor in tensors.items() if not name.startswith(_PIN)}

    def _finish(self, returned: Any) -> Any:
        if self.pins is not None:
            return returned
        tapped = [*self.taps.outputs.values(), *(choice.taken for choice in self.taps.choices.values())]
        return {**_as_mapping(returned), **{f"{_TAP}{index}": tensor for index, tensor in enumerate(tapped)}}

    def call(self, inputs: dict[str, Array]) -> Outputs:
        returned = super().call(inputs)
        count = sum(name.startswith(_TAP) for name in returned)
        self.seen = [returned.pop(f"{_TAP}{index}") for index in range(count)]
        return returned


def _layer(value: Array) -> Json:
    return {"digest": hashlib.sha256(arrays.raw(widen(value))).hexdigest(), "sketch": sketched(value)}


def watch(job: Job) -> Json:
    job.request["fixture"]["movable"] = False  # only the unnudged run is looked into
    trial = _Tapped(job)
    trial.build()
    evidence, taps = arm.record(trial), trial.taps
    layers = {site: _layer(value) for site, value in zip(taps.outputs, trial.seen)}
    taken = zip(taps.choices.items(), trial.seen[len(layers) :])
    choices = {site: {"kind": choice.kind, **text_arrays.pack(value)} for (site, choice), value in taken}
    return {**evidence, "extra": {"layers": layers, "decisions": choices}}


def pin(job: Job) -> Json:
    (blob,) = job.request["blobs"]
    pins = {site: text_arrays.unpack(packed) for site, packed in json.loads(job.blob(blob).read_text()).items()}
    trial = _Tapped(job, pins)
    trial.build()
    evidence = arm.record(trial)
    # The control: the same graph, with pins that hold nothing. Their mere presence can stop a fusion.
    trial.inputs.update({name: np.full_like(v, FREE) for name, v in trial.inputs.items() if name.startswith(_PIN)})
    free = {name: sketched(value) for name, value in one_run(trial).items()}
    return {**evidence, "extra": {"free": free, "unpinned": sorted(pins.keys() - trial.taps.choices.keys())}}
