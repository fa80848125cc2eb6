"""Stand around each run of a captured step: add what it does not return, and tell whose fault an error is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from ...loaders.case import Supervisor
from ...recording import arrays
from ...recording.recorder import Outputs
from ...server import failure
from ...server.job import Job
from ...shared.messages import Cause
from ...tf import outputs
from ...tf.variables import Inventory
from .inlining import Inliner
from .shadows import Shadows
from .step import Step

_LONGEST_MESSAGE = 200


def _was_fed(metric: Any) -> bool:
    return any(arrays.as_array(variable).any() for variable in metric.variables)


class StepSupervisor(Supervisor):
    def __init__(self, job: Job, step: Step, inliner: Inliner, metrics: Mapping[str, Any]) -> None:
        self._job = job
        self._step = step
        self._inliner = inliner
        self._metrics = metrics
        self._shadows = Shadows()
        self._has_worked = False
        self._is_traced = False
        self._is_compiled = False

        for metric in metrics.values():  # what they hold comes from each version's own starting weights
            metric.reset_state()

    def notice_mode(self) -> None:
        """Call this from inside the step."""
        self._is_traced = not tf.executing_eagerly()
        graph = tf.compat.v1.get_default_graph()
        self._is_compiled = self._is_traced and control_flow_util.GraphOrParentsInXlaContext(graph)

    def _way_not_written_for(self) -> str:
        """Say how this mode runs the step, if the script itself does not run it so."""
        if self._is_compiled and not self._step.is_compiled:
            return "with XLA"
        if self._is_traced and not self._step.is_traced:
            return "as a graph"
        if not self._is_traced and (self._step.is_traced or self._inliner.has_inlined):
            return "op by op"
        return ""

    def _excuse(self, error: Exception) -> None:
        """Raise Unsupported for an error that the script as it is written would not meet."""
        way = self._way_not_written_for()
        described = failure.describe(error, self._job.folders)
        if self._has_worked or not way or described.cause is not Cause.EXCEPTION:
            return
        words = f"{described.exception}: {described.message[:_LONGEST_MESSAGE].rstrip('. ')}"
        if described.place:
            words += f"; at {described.place}"
        raise failure.Unsupported(f"the script does not run its step {way}, and that raises {words}") from error

    def _metric_results(self, inventory: Inventory) -> Outputs:
        results = {name: metric.result() for name, metric in self._metrics.items() if _was_fed(metric)}
        leaves = outputs.flatten({"metrics": results}, inventory)
        return {name: arrays.as_array(leaf) for name, leaf in leaves.items()}

    def supervise(self, run: Callable[[], Outputs], inventory: Callable[[], Inventory]) -> Outputs:
        self._shadows.clear()
        try:
            returned = run()
        except Exception as error:
            self._excuse(error)
            raise
        self._has_worked = True

        found = inventory()
        return {**self._shadows.read(found), **returned, **self._metric_results(found)}
