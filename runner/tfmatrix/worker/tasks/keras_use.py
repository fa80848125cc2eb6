"""Report whether a case imports Keras or calls any of its code, under whichever name, such as `tf.optimizers`."""

from __future__ import annotations

import builtins
import sys
import threading
from types import FrameType
from typing import Any

import tensorflow as tf

from ..loaders.case import load_case
from ..server.job import Job
from ..shared.messages import FindKerasUse, Observation
from ..tf import settings
from ..tf.own_code import is_own_file
from ..trial import Trial

_KERAS_PACKAGES = (
    "keras.",
    "tf_keras.",
    "tensorflow.keras.",
    "tensorflow.python.keras.",
    "tensorflow_core.python.keras.",
)
_WORKER_PACKAGE = __name__.partition(".")[0] + "."


def _is_keras(module: str) -> bool:
    return f"{module}.".startswith(_KERAS_PACKAGES)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_called_by_case(frame: FrameType) -> bool:
    """Say whether the case is a nearer caller than the worker, which uses Keras too, as when it seeds it."""
    caller = frame.f_back
    while caller is not None and not _module_of(caller).startswith(_WORKER_PACKAGE):
        if is_own_file(caller.f_globals.get("__file__")):  # AutoGraph's copy of a function keeps its globals
            return True
        caller = caller.f_back
    return False


class _KerasWatch:
    """Watches the calls and imports of this process for the rest of its life, which is one job."""

    def __init__(self) -> None:
        self.uses_keras = False
        self._real_import = builtins.__import__

    def start(self) -> None:
        # The worker has imported Keras already, so the case's own import would call none of its code.
        builtins.__import__ = tf.autograph.experimental.do_not_convert()(self._on_import)
        threading.setprofile(self._on_call)  # for the threads that the case starts
        sys.setprofile(self._on_call)

    def _on_import(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if _is_keras(name) and _is_called_by_case(sys._getframe()):
            self.uses_keras = True
        return self._real_import(name, *args, **kwargs)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and _is_keras(_module_of(frame)) and _is_called_by_case(frame):
            self.uses_keras = True
        if self.uses_keras:  # watching is slow, and one use settles it
            sys.setprofile(None)


def _run_once(job: Job) -> None:
    if job.request.mode is None:  # it runs as written
        settings.apply_axes(job.request.settings)
        load_case(job).step()
        return

    trial = Trial(job)
    trial.build()
    trial.run(0)


def run(job: Job, task: FindKerasUse) -> Observation:
    watch = _KerasWatch()
    watch.start()
    _run_once(job)
    return Observation({"uses_keras": watch.uses_keras})
