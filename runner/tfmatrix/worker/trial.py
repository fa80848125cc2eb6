"""A case, built in one mode, that can be run again and again from the same start."""

from __future__ import annotations

import contextlib
import functools
import gc
import re
from pathlib import Path
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .loaders import saved_model
from .loaders.case import Case, load_file
from .recording import arrays
from .recording.recorder import Outputs
from .runners import modes, session
from .server.job import Job, Unsupported
from .shared import scheme
from .shared.scheme import Array
from .tf import guards, randomness, settings
from .tf.state import State, VariableTracker, same_bits
from .tf.variables import Inventory

JUDGED_STEPS = 3
_CHECKPOINT = "the case reads weights that the fixture then overwrites; set `OWN_WEIGHTS = True` to compare them"


def load_case(job: Job) -> Case:
    randomness.seed()
    return saved_model.load(job) if job.request["case"]["kind"] == "model" else load_file(job)


def _says_no_wrap(job: Job) -> bool:
    case = job.request["case"]
    return case["kind"] == "case" and bool(re.search(rb"(?m)^WRAP\b.*= *False", Path(case["entry"]).read_bytes()))


def _uses_keras_3() -> bool:
    return hasattr(tf.keras, "ops")


class Trial:
    """`adapt` may change the case before it is built, for experiments."""

    def __init__(self, job: Job, mode: str, adapt: Callable[[Case], Case] = lambda case: case) -> None:
        self.job, self.mode = job, mode
        settings.apply(job.request, mode)
        self.tracker = VariableTracker()
        self.session = session.open_session() if mode == "session" else None
        fixture = job.request.get("fixture", {})
        self.set_early = _says_no_wrap(job)
        if self.set_early:  # before the import, which applies the case's decorators
            modes.set_for_process(mode)
        self.read_weights = False
        with guards.noticing_checkpoints(functools.partial(setattr, self, "read_weights", True)):
            self.case = adapt(load_case(job))
        self.inputs = {name: arrays.load(job, stored) for name, stored in fixture.get("inputs", {}).items()}
        self.units: int = fixture.get("nudge", 1)
        self.before: dict[str, Array] = {}
        self.settled = False
        self.random_kinds: set[str] = set()

    def build(self) -> None:
        case, fixture = self.case, self.job.request.get("fixture")
        if not case.wrap and self.session:
            raise Unsupported("a step with WRAP = False makes its own graphs, so it has no session mode")
        if self.session and _uses_keras_3() and (fixture or {}).get("keras"):
            raise Unsupported('Keras 3 does not run in a TF1 session; try `keras = "legacy"`')
        if not case.wrap and not self.set_early:
            modes.set_for_process(self.mode)
        randomness.seed()
        with guards.noticing_checkpoints(functools.partial(setattr, self, "read_weights", True)):
            self.model = case.build() if case.build else None
        if self.read_weights and not case.own_weights:
            self.job.note(_CHECKPOINT)
        frozen = None
        if fixture and not case.own_weights:
            frozen = {name: arrays.load(self.job, stored) for name, stored in fixture["variables"].items()}
        self.state = State(self.tracker, frozen)
        self.loose: list[Any] = []
        self.inventory = self._look()
        named = set(map(id, self.inventory.variables.values()))
        if any(v.trainable and id(v) not in named for v in self.tracker.alive()):
            gc.collect()  # what build() threw away must not count
            self.loose = [v for v in self.tracker.alive() if v.trainable and v.dtype.is_floating]
            self.inventory = self._look()
        self._switch_off_random_layers()
        if not case.wrap and self.mode == "xla":
            modes.compile_with_xla(self.inventory)
        self.tracker.remember_values = True
        self._wrap_step()
        self.state.take_stock(self.inventory, self.runner.read)

    def _look(self) -> Inventory:
        roots = {name: value for name, value in self.case.namespace.items() if not name.startswith("__")}
        expected = {name: value.shape for name, value in (self.state.frozen or {}).items()}
        return Inventory({"": self.model, **roots}, self.loose, expected)

    def _current(self) -> Inventory:
        if not self.settled:
            self.inventory = self._look()
        return self.inventory

    def _switch_off_random_layers(self) -> bool:
        kinds = randomness.switch_off(self.inventory.layers.values())
        self.random_kinds |= kinds
        return bool(kinds)

    def _wrap_step(self) -> None:
        step = functools.partial(self.case.step, self.model) if self.case.build else functools.partial(self.case.step)
        self.runner: modes.Direct | session.InSession
        if self.session:
            self.runner = session.InSession(step, self.session, self.tracker.alive)
        else:
            self.runner = modes.Direct(modes.WRAPPERS[self.mode](step) if self.case.wrap else step)
        self.runner.prepare(self.inputs, self._current)

    def begin(self, number: int, units: int) -> dict[str, Array]:
        """Put every variable back to its start under a nudge. Returns the inputs under the same nudge."""
        self.before.clear()  # first, so that the new values take the old ones' memory
        self.before = self.state.nudged(number, units)
        self.runner.write(self.state.assignments(self.before))
        if self.case.reseed:
            randomness.reseed()
        return {name: scheme.nudge(array, number, units) for name, array in self.inputs.items()}

    def call(self, inputs: dict[str, Array]) -> Outputs:
        return self.runner.call(inputs, self._current)

    def run(self, number: int, units: int | None = None) -> Outputs:
        """What the step returns under one nudge. With STEPS, later steps' outputs are `name@2` and `name@3`."""
        if not self.settled:
            first = self._first_run()
            if first is not None and number == 0:
                return first
        return self._judged_steps(self.begin(number, units or self.units))

    def _judged_steps(self, inputs: dict[str, Array]) -> Outputs:
        outputs = self.call(inputs)
        for count in range(2, min(self.case.steps, JUDGED_STEPS) + 1):
            outputs.update({f"{name}@{count}": value for name, value in self.call(inputs).items()})
        return outputs

    def _first_run(self) -> Outputs | None:
        """The first call may make variables and layers. Then it only served to find them, and returns None."""
        with guards.no_graphs_of_its_own() if self.case.wrap else contextlib.nullcontext():
            outputs = self._judged_steps(self.begin(0, 1))
        grew = self.state.take_stock(self.inventory, self.runner.read)
        self.tracker.remember_values = False
        if self._switch_off_random_layers():
            self._wrap_step()
            grew = True
        if self.random_kinds:
            self.job.note(f"random layers were switched off: {', '.join(sorted(self.random_kinds))}")
        self.settled = True
        return None if grew else outputs

    def variables(self) -> tuple[dict[str, Array], set[str]]:
        """The named variables now, and those among them that the last run changed."""
        now = {name: self.runner.read(variable) for name, variable in self.state.named.items()}
        return now, {name for name, value in now.items() if not same_bits(value, self.before[name])}


def comparable(value: Array) -> Array:
    """A variable's value as an output. Counters have different widths in different versions."""
    return value.astype(np.int64) if value.dtype.kind == "i" else value
