"""Run the step in a tf.function."""

from __future__ import annotations

import tensorflow as tf

from .direct import DirectRunner
from .runner import Step


class GraphRunner(DirectRunner):
    def govern_own_graphs(self) -> None:
        """They are graphs already, and Grappler's switch is process-wide."""

    @staticmethod
    def wrapped(step: Step) -> Step:
        return tf.function(step)


RUNNER = GraphRunner
