"""Run a script to find out whether it trains, and where its first training step is.

An eager step can be recognised only by the update at its end. So one process searches, and all others stop just before
the place that it found, with nothing of the step run yet.
"""

from __future__ import annotations

import sys
from typing import Any, NoReturn

import tensorflow as tf

from ...keras_backends import backend, own_tensorflow
from ...server.failure import Unsupported
from ...server.job import Job
from ...shared.messages import StepPlace
from ...tf import shuffles
from ...tf.draws import streams
from .. import assignments, hooks, script
from . import blocks, descent, strategies
from .extent import Extent
from .gradients import GradientListener, Pairs
from .openings import Function, Opening, Openings
from .refusal import CannotCapture

# A script calls these for little else than an update, even with numpy.
_SUBTRACTIONS = ("assign_sub", "scatter_sub")

_TF1_GRAPH = "it is part of a TF1 graph that runs in a session"


def _is_feeding_metric() -> bool:
    frames = hooks.all_frames()
    return any(frame.f_code.co_name == "update_state" for frame in frames)


def _shared_depth(opening: Opening) -> int | None:
    """Find the innermost function that was running at an opening and still is. Returns its place among the frames."""
    depth = None
    for place, (then, now) in enumerate(zip(opening.frames, hooks.own_frames())):
        name = then.f_code.co_name
        has_statements = name == "<module>" or not name.startswith("<")  # unlike a lambda or a comprehension
        if then is now and has_statements:
            depth = place
    return depth


class _Search:
    def __init__(self, job: Job) -> None:
        self.refusal: CannotCapture | None = None
        self._start: Opening | None = None
        self._depth = 0
        self._extent: Extent | None = None

        # By site: the latest opening that led to a gradient, and the ids of that gradient's variables.
        self._latest: dict[str, tuple[Opening, set[int]]] = {}
        # By an opening's order: that opening, and the order of the newest one when its last gradient was taken.
        self._taken_at: dict[int, tuple[Opening, int]] = {}
        self._newest = 0
        # By a tf.function's id: the gradients that its trace takes. Its later calls run no Python.
        self._traced: dict[int, set[int]] = {}
        self._has_stray_gradient = False

        hooks.replace(Function, "__call__", self._call_function)
        self._openings = Openings(str(job.folders.work), self._opened)
        GradientListener(self._taken, self._applied)
        assignments.intercept(self._assign)
        hooks.replace(tf.compat.v1.train.Optimizer, "compute_gradients", self._refuse_without_eager)
        hooks.replace(tf.keras.Model, "compile", self._refuse_without_eager)

    def place(self) -> StepPlace | None:
        if self._start is None:
            return None
        if self._extent is None:
            return StepPlace(self._start.site, self._start.count)
        start = self._earliest_tape(self._start)
        return StepPlace(start.site, start.count, depth=self._depth, last_line=self._extent.last_line)

    def refuse_all_but_fit(self) -> None:
        """Any other step that we can recognise is TensorFlow's own."""
        if self._start is None:
            title = backend.in_use().title
            raise Unsupported(
                f"on {title}, only the step of fit() or train_on_batch() is compared; the script has none"
            )
        if self._start.model is None:
            raise own_tensorflow.refusal(f"; at {self._start.site}")

    def _earliest_tape(self, start: Opening) -> Opening:
        """A tape that was opened before the step, and is asked for its gradient within it, belongs to the step."""
        frame = start.frames[self._depth]
        for order, (opening, taken_at) in sorted(self._taken_at.items()):
            if order < start.order <= taken_at and frame in opening.frames[self._depth : self._depth + 1]:
                return opening
        return start

    def _refuse(self, reason: str) -> NoReturn:
        self.refusal = CannotCapture(reason)
        script.stop()

    def _refuse_without_eager(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not tf.compat.v1.executing_eagerly_outside_functions():
            self._refuse(_TF1_GRAPH)
        return original(*args, **kwargs)

    def _opened(self, opening: Opening) -> None:
        self._newest = opening.order
        if self._extent is not None:
            goes_round_again = opening.site in self._latest
            if goes_round_again or opening.model is not None:
                script.stop()
        elif opening.model is not None:
            self._start = opening
            script.stop()

    def _call_function(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        returned = original(function, *args, **kwargs)
        opening = self._openings.running_function
        if opening is not None and opening.function is function and id(function) in self._traced:
            self._note_gradient(opening, self._traced[id(function)])
            descent.follow(returned)
        return returned

    def _note_gradient(self, opening: Opening, variable_ids: set[int]) -> None:
        earlier, earlier_ids = self._latest.pop(opening.site, (opening, set()))
        if earlier is opening:
            variable_ids = variable_ids | earlier_ids
        else:
            del self._taken_at[earlier.order]
        self._latest[opening.site] = (opening, variable_ids)
        self._taken_at[opening.order] = (opening, self._newest)

    def _taken(self, tape: Any, target: Any, pairs: Pairs) -> None:
        descent.follow([gradient for gradient, _ in pairs])
        opening = self._openings.of_tape(tape)
        if opening is None:
            self._has_stray_gradient = True
            return

        variable_ids = {id(variable) for _, variable in pairs}
        if opening.function is not None:
            self._traced.setdefault(id(opening.function), set()).update(variable_ids)
        self._note_gradient(opening, variable_ids)

    def _source_of(self, variable_ids: set[int]) -> Opening | None:
        """Find the latest opening that led to a gradient of one of these variables."""
        for opening, differentiated in reversed(list(self._latest.values())):
            if differentiated & variable_ids:
                return opening
        return None

    def _applied(self, pairs: Pairs) -> None:
        source = self._source_of({id(variable) for _, variable in pairs})
        if source is None and self._latest and descent.is_from_gradient([gradient for gradient, _ in pairs]):
            source, _ = list(self._latest.values())[-1]  # a copy of the model gave the gradients
        if source is not None:
            self._updated(source)
        elif not tf.compat.v1.executing_eagerly_outside_functions():
            self._refuse(_TF1_GRAPH)
        elif self._has_stray_gradient:
            self._refuse("it is traced without being called, as by get_concrete_function()")

    def _assign(self, method: str, original: Any, variable: Any, *args: Any, **kwargs: Any) -> Any:
        source = self._source_of({id(variable)})
        if source is not None and (method in _SUBTRACTIONS or descent.is_from_gradient([args, kwargs])):
            self._updated(source)
        elif self._extent is not None and _is_feeding_metric():
            self._extent.notice_metric()
        elif self._extent is not None and assignments.is_by_script(variable):
            self._extent.notice_update()
        return original(variable, *args, **kwargs)

    def _updated(self, source: Opening) -> None:
        if self._extent is not None:
            self._extent.notice_update()
            return
        if source is self._openings.running_function:
            self._start = source
            script.stop()

        depth = _shared_depth(source)
        if depth is None:
            self._refuse("its gradient and its update are made in different threads")
        frame = source.frames[depth]
        stretch = blocks.between(frame.f_code.co_filename, source.lines[depth], frame.f_lineno)
        if stretch is None:
            self._refuse("its update comes in a later round of the loop than its gradient")

        self._start = source
        self._depth = depth
        self._extent = Extent(frame, stretch.end)


def find_first_step(job: Job) -> StepPlace | None:
    """Returns None for a script that ends without having trained."""
    # The script has to take the same way here as in a trial, which fixes these too.
    streams.fix_draws(all_ops=True)
    shuffles.fix_shuffles()
    strategies.use_one_device(job)
    search = _Search(job)
    try:
        script.run(job)
    except Exception:
        if search.place() is None:  # or else it is the step's error, or a later one, and not the search's
            raise
    finally:
        sys.settrace(None)

    if search.refusal:
        raise search.refusal
    if backend.name_in_use():
        search.refuse_all_but_fit()
    return search.place()
