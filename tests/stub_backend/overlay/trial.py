"""A numpy case that can be run again and again. It has no variables."""

import os
import types

from .loaders.case import load_case
from .recording import arrays
from .shared import push
from .tf import outputs, randomness


class Trial:
    def __init__(self, job, adapt=None):
        os.environ["STUB_RUNNER"] = job.mode.runner
        randomness.seed()
        self.job = job
        self.case = load_case(job)
        self.random_layers = set()
        self.tallies = {}
        self.has_fixed_shuffles = False
        self.inventory = types.SimpleNamespace(layers={}, optimizers={})
        self.state = types.SimpleNamespace(start={}, unmatched=dict)

        fixture = job.request.fixture
        self.inputs = arrays.load_all(job, fixture.inputs) if fixture else {}
        self.units = fixture.nudge if fixture else 1
        self.pushed = fixture.pushed if fixture else []

    def build(self):
        self.model = self.case.build() if self.case.build else None

    def run(self, nudge, units=None):
        inputs = push.nudge_inputs(self.inputs, nudge, units or self.units, self.pushed)
        model = [self.model] if self.case.build else []
        returned = self.case.step(*model, **inputs)
        return {name: arrays.as_array(leaf) for name, leaf in outputs.flatten(returned, None).items()}

    def begin(self, nudge, units):
        return self.inputs

    def bare_call(self, inputs):
        return lambda: self.run(0)

    def variables(self):
        return {}, set()

    def unmatched(self):
        return {}
