"""Notice each point of a script at which a training step may begin."""

from __future__ import annotations

import collections
import inspect
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Callable

import tensorflow as tf

from .. import hooks

# The class of what tf.function returns is in another module from version to version.
Function: Any = type(tf.function(lambda: None))

_OPENING_OF_TAPE = "_tfmatrix_opening"


@dataclass(eq=False)
class Opening:
    """The script enters a tape, calls a tf.function, or has Keras train, and is not inside any of these already."""

    frames: list[FrameType]  # the user's own, the outermost first
    lines: list[int]  # where each of them stood
    site: str  # the same as text, which is equal in every process
    count: int  # how often the script has come to this site, this time included
    order: int  # how many openings came before it, at any site

    # If Keras is about to train: the model, and the iterator over its batches.
    model: Any = None
    batches: Any = None
    # If a tf.function is about to be called.
    function: Any = None
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)


class Openings:
    """Calls `notice` with each opening, before anything of it has run."""

    def __init__(self, folder: str, notice: Callable[[Opening], None]) -> None:
        self.running_function: Opening | None = None
        self.is_watching = True
        self._folder = folder
        self._notice = notice
        self._counts: collections.Counter[str] = collections.Counter()
        self._total = 0
        self._open_tapes = 0
        self._outermost_tape: Opening | None = None

        hooks.replace(tf.keras.Model, "fit", _fit_without_callbacks)
        hooks.replace(tf.keras.Model, "make_train_function", self._make_train_function)
        hooks.replace(Function, "__call__", self._call_function)
        hooks.replace(tf.GradientTape, "__enter__", self._enter_tape)
        hooks.replace(tf.GradientTape, "__exit__", self._exit_tape)

    def of_tape(self, tape: Any) -> Opening | None:
        """Return the opening within which a tape recorded."""
        return getattr(tape, _OPENING_OF_TAPE, self.running_function)

    def _may_open(self) -> bool:
        is_inside_another = self.running_function is not None or self._open_tapes > 0
        return self.is_watching and not is_inside_another and tf.executing_eagerly()

    def _open(self, **what: Any) -> Opening:
        frames = hooks.own_frames()
        site = hooks.site_of(frames, self._folder)
        self._counts[site] += 1
        self._total += 1

        lines = [frame.f_lineno for frame in frames]
        opening = Opening(frames, lines, site, self._counts[site], self._total, **what)
        self._notice(opening)
        return opening

    def _make_train_function(self, original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        """`fit` and `train_on_batch` both get their step from this method, and call it with an iterator."""
        if not self.is_watching:
            return original(model, *args, **kwargs)

        def open_instead(*arguments: Any) -> None:
            self._open(model=model, batches=arguments[-1])  # on JAX, the variables' values come first

        model.train_function = open_instead
        return open_instead

    def _call_function(self, original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._may_open():
            return original(function, *args, **kwargs)

        self.running_function = self._open(function=function, args=args, kwargs=kwargs)
        try:
            return original(function, *args, **kwargs)
        finally:
            self.running_function = None

    def _enter_tape(self, original: Any, tape: Any) -> Any:
        if self._may_open():
            self._outermost_tape = self._open()
        vars(tape).setdefault(_OPENING_OF_TAPE, self.running_function or self._outermost_tape)
        self._open_tapes += 1
        return original(tape)

    def _exit_tape(self, original: Any, tape: Any, *error: Any) -> Any:
        self._open_tapes -= 1
        if not self._open_tapes:
            self._outermost_tape = None
        return original(tape, *error)


def _fit_without_callbacks(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Callbacks are no part of the step, and some of them write files or restore weights before it."""
    call = inspect.signature(original).bind(*args, **kwargs)
    call.arguments["callbacks"] = None
    return original(*call.args, **call.kwargs)
