"""Run the step in a tf.function. Grappler's switch is process-wide, so it also reaches a case's own graphs."""

from __future__ import annotations

import tensorflow as tf

from .direct import DirectRunner
from .runner import Step


class GraphRunner(DirectRunner):
    def wrapped(self, step: Step) -> Step:
        return tf.function(step)


RUNNER = GraphRunner
