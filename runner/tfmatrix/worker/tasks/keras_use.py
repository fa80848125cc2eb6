"""Report whether a case calls any of Keras's code, under whichever name, such as `tf.optimizers`."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ..loaders.case import load_case
from ..server.job import Job
from ..shared.messages import FindKerasUse, Observation
from ..tf import settings
from ..tf.variables import is_own_file
from ..trial import Trial

_KERAS_PACKAGES = ("keras.", "tf_keras.", "tensorflow.python.keras.", "tensorflow_core.python.keras.")
_WORKER_PACKAGE = __name__.partition(".")[0] + "."


def _module(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}."


def _is_called_by_case(frame: FrameType) -> bool:
    """The worker calls Keras too, to seed it and to find variables. So the nearest caller of the two decides."""
    caller = frame.f_back
    while caller is not None and not _module(caller).startswith(_WORKER_PACKAGE):
        if is_own_file(caller.f_globals.get("__file__")):  # AutoGraph's copy of a function keeps its globals
            return True
        caller = caller.f_back
    return False


def _run_once(job: Job) -> None:
    if job.request.mode is None:  # it runs as written
        settings.apply_axes(job.request.settings)
        load_case(job).step()
        return
    trial = Trial(job)
    trial.build()
    trial.run(0)


def run(job: Job, task: FindKerasUse) -> Observation:
    seen = {"uses_keras": False}

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and _module(frame).startswith(_KERAS_PACKAGES) and _is_called_by_case(frame):
            seen["uses_keras"] = True
            sys.setprofile(None)

    sys.setprofile(watch)
    try:
        _run_once(job)
    finally:
        sys.setprofile(None)
    return Observation(seen)
