"""Run a script up to its first training step, and make a case of that step."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import tensorflow as tf

from ...keras_backends import backend
from ...loaders.case import Case
from ...server.job import Job
from ...shared.messages import StepPlace
from ...tf import randomness
from ...tf.draws import streams
from .. import hooks, script
from . import backend_step, function_step, keras_step, lifted_step, scopes, strategies
from .data import FrozenData
from .inlining import Inliner
from .loss_scales import LossScales
from .openings import Opening, Openings
from .preprocessing import Preprocessing
from .python_state import PythonState
from .reach import Reach
from .refusal import CannotCapture
from .step import Step
from .supervisor import StepSupervisor


class _Arrival:
    """Stops the script at the place that the search found, and takes the step that was about to run."""

    def __init__(self, job: Job, place: StepPlace) -> None:
        self.step: Step | None = None
        self.names: dict[str, Any] = {}
        self._job = job
        self._place = place
        self._openings = Openings(str(job.folders.work), self._opened)

    def _opened(self, opening: Opening) -> None:
        if (opening.site, opening.count) != (self._place.site, self._place.count):
            return
        self._openings.is_watching = False
        self.names = scopes.names_in(opening.frames)
        self.step = self._take_step(opening)
        script.stop()

    def _take_step(self, opening: Opening) -> Step:
        if self._place.last_line is not None:
            return lifted_step.take(opening, self._place, self._job.folders.tmp)
        if opening.model is not None and backend.name_in_use():
            return backend_step.take(opening)
        if opening.model is not None:
            return keras_step.take(self._job, opening)
        return function_step.take(opening)


def _metrics_outside_keras(step: Step, reach: Reach) -> dict[str, Any]:
    """Keras's own step returns its metrics."""
    if step.model is not None:
        return {}
    return reach.metrics


def load(job: Job, place: StepPlace) -> Case:
    streams.fix_draws(all_ops=True)
    strategies.use_one_device(job)
    backend_step.keep_weights_in_model()
    arrival = _Arrival(job, place)
    script.run(job)
    step = arrival.step
    if step is None:
        raise CannotCapture("the script does not come to it in the same way each time that it runs")

    tf.config.run_functions_eagerly(False)  # or a script's own setting would make every mode eager
    reach = Reach(step)
    roots = scopes.roots(step.model, arrival.names, reach.objects)
    data = FrozenData(job, step.given, reach.places)
    preprocessing = Preprocessing(job, roots)
    python_state = PythonState([*step.given.values(), *reach.values])
    roots.setdefault("loss_scale", LossScales(roots))
    inliner = Inliner(job)

    def inputs() -> dict[str, Any]:
        return {**data.inputs, **preprocessing.inputs}

    def restore() -> None:
        # A trace keeps what Python and numpy drew for it, so each eager run has to draw the same.
        random.seed(randomness.SEED)
        np.random.seed(randomness.SEED)

        preprocessing.follow_variables()
        python_state.restore()
        data.restore_places()

    def run_on_other_backend(**tensors: Any) -> Any:
        restore()
        return step.run(data.given_from(backend_step.as_tensorflow(tensors)), inliner)

    if backend.name_in_use():  # there, Keras itself compiles the step
        collector = backend_step.GradientCollector()
        return Case(run_on_other_backend, inputs, wrap=False, namespace=roots, first_step=place, supervisor=collector)

    supervisor = StepSupervisor(job, step, inliner, _metrics_outside_keras(step, reach))

    @hooks.unconverted
    def run_step(**tensors: Any) -> Any:
        supervisor.notice_mode()
        restore()
        with inliner.inlining():
            return step.run(data.given_from(tensors), inliner)

    return Case(step=run_step, inputs=inputs, namespace=roots, first_step=place, supervisor=supervisor)
