"""Stop a training loop of the script's own once its time is up, and say how far it came."""

from __future__ import annotations

import time
from typing import Any, Callable

import tensorflow as tf

from ..tf.wrappers import is_variable
from . import assignments, hooks, script

# The clock starts when the first step has ended, so that loading and tracing do not count.
SECONDS = 10.0

_Function = type(tf.function(lambda: None))


class LoopBudget:
    """Counts training steps. It stops the script only as one starts, so never in the middle of saving a model."""

    def __init__(self, work_folder: str) -> None:
        self.steps = 0
        self.stopped_at = ""  # as FILE:LINE
        self.sites: dict[str, None] = {}  # where it trained, in order
        self.writing_sites: dict[str, None] = {}  # where it wrote to weights itself, between its steps

        self._work_folder = work_folder
        self._deadline: float | None = None
        self._is_in_call = False
        self._gradients = 0
        # The tf.functions that took a gradient when they were traced, by id. They are held, so that no id is reused.
        self._training_functions: dict[int, Any] = {}

        for name in ("fit", "train_on_batch"):
            hooks.replace(tf.keras.Model, name, self._step)
        hooks.replace(tf.GradientTape, "gradient", self._gradient)
        hooks.replace(_Function, "__call__", self._call_function)
        assignments.intercept(self._assign)

    def _assign(self, _: str, original: Any, variable: Any, *args: Any, **kwargs: Any) -> Any:
        if self.steps and self._is_outermost() and assignments.is_by_script(variable):
            self.writing_sites[hooks.site_of(hooks.own_frames(), self._work_folder)] = None
        return original(variable, *args, **kwargs)

    def _stop_if_late(self) -> None:
        if self._deadline is None or time.monotonic() < self._deadline:
            return
        frames = hooks.own_frames()
        if frames:
            self.stopped_at = hooks.site_of(frames[-1:], self._work_folder)
            script.stop()

    def _count_step(self) -> None:
        self.steps += 1
        self.sites[hooks.site_of(hooks.own_frames(), self._work_folder)] = None
        if self._deadline is None:
            self._deadline = time.monotonic() + SECONDS

    def _is_outermost(self) -> bool:
        return not self._is_in_call and tf.executing_eagerly()

    def _call(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._is_in_call = True
        try:
            return original(*args, **kwargs)
        finally:
            self._is_in_call = False

    def _step(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_outermost():
            return original(*args, **kwargs)

        self._stop_if_late()
        returned = self._call(original, *args, **kwargs)
        self._count_step()
        return returned

    def _gradient(self, original: Any, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        if not any(map(is_variable, tf.nest.flatten(sources))):  # one by an input, as for a saliency map
            return original(tape, target, sources, *args, **kwargs)
        self._gradients += 1
        return self._step(original, tape, target, sources, *args, **kwargs)

    def _call_function(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_outermost():
            return original(function, *args, **kwargs)
        if id(function) in self._training_functions:
            return self._step(original, function, *args, **kwargs)

        gradients_before = self._gradients
        returned = self._call(original, function, *args, **kwargs)
        if self._gradients > gradients_before:
            self._training_functions[id(function)] = function
            self._count_step()
        return returned
