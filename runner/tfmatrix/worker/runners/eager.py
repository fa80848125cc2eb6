"""Run the step op by op."""

from __future__ import annotations

from ..tf import settings
from .direct import DirectRunner
from .runner import Step


class EagerRunner(DirectRunner):
    traces = False

    def govern_own_graphs(self) -> None:
        settings.run_functions_eagerly()

    @staticmethod
    def wrapped(step: Step) -> Step:
        return step


RUNNER = EagerRunner
