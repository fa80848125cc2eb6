"""The end of a script that needs the worker's own code: to take a step out of a script, or to leave TensorFlow."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from . import given
from .data import recorded_values
from .judging import verdict
from .opening import SCRIPT_FOLDER, give_up

# What to look at is in files/, where you can edit it. It runs unchanged, seeded, in a private folder.
# capture.zip has the code that runs its step, and the batch and the weights that the step starts from.
CAPTURE = os.path.join(SCRIPT_FOLDER, "capture.zip")
FILES = os.path.join(SCRIPT_FOLDER, "files")


def run_in(mode: str) -> Any:
    """Give the tensors of two runs of the step."""
    sys.path.insert(0, CAPTURE)
    replayed = importlib.import_module("tfmatrix_worker.replay").run(CAPTURE, FILES, mode)
    failure = replayed.failure
    if failure is None:
        return replayed.runs

    print(replayed.log, file=sys.stderr)
    print(failure.detail)
    if given.capture.expected_failure:
        if [failure.status, failure.exception] == given.capture.expected_failure:
            print("It shows.")
            sys.exit(1)
    give_up("that is not what was recorded; if the script lacks its data, put that in files/")


def run_check() -> int:
    if given.check.against_mode:
        return verdict(run_in(given.capture.mode)[0], run_in(given.capture.other_mode)[0])
    elif given.check.against_repeat:
        return verdict(*run_in(given.capture.mode))
    elif given.check.compares_tensors:
        return verdict(run_in(given.capture.mode)[0], recorded_values())
    else:
        run_in(given.capture.mode)
        print("It ran, and nothing failed.")
        return 0


if __name__ == "__main__":
    sys.exit(run_check())
