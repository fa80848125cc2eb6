"""The end of the script for a case that has a step."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import os
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from . import given, reference
from .data import FROZEN_INPUTS, recorded_values
from .judging import verdict
from .leaves import named_leaves
from .opening import SURVIVED
from .running import STEP_FUNCTION, run_step


def run_this_mode() -> dict[str, Any]:
    return run_step(STEP_FUNCTION)


def run_check() -> int:
    print("TensorFlow", tf.__version__)
    if given.check.only_runs:
        run_step(STEP_FUNCTION)
        print("The step ran. No value was compared.")
        return 0
    elif given.check.expects_error:
        run_step(STEP_FUNCTION)
        print("The step raised no error.")
        return 0
    elif given.check.expects_crash:
        try:
            run_step(STEP_FUNCTION)
        except (tf.errors.OpError, ValueError) as error:
            print("The step raised an error:", error)
        print("The process did not crash.")
        return SURVIVED
    elif given.mode.needs_two_processes:
        ours = run_this_mode()
        os.environ["REPRODUCE_MODE"] = given.mode.other_name  # in a process of its own, so that the two share nothing
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return verdict(ours, pool.submit(run_this_mode).result())
    elif given.check.against_mode:
        return verdict(run_step(given.mode.step_function), run_step(given.mode.other_step_function))
    elif given.check.against_repeat:
        return verdict(run_step(STEP_FUNCTION), run_step(STEP_FUNCTION))
    elif given.check.against_reference:
        ours = run_step(STEP_FUNCTION)
        return verdict(ours, {name: np.asarray(leaf) for name, leaf in named_leaves(reference(**FROZEN_INPUTS))})
    elif given.check.pairs:
        ours = run_step(STEP_FUNCTION)
        return verdict(ours, ours)
    else:
        return verdict(run_step(STEP_FUNCTION), recorded_values())


if __name__ == "__main__":
    sys.exit(run_check())
