"""The end of the script for a case that is a flat script."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import sys

from . import given
from .data import recorded_values
from .judging import verdict
from .opening import SURVIVED
from .running_as_written import run_script


def run_check() -> int:
    if given.check.against_repeat:
        ours = run_script()
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return verdict(ours, pool.submit(run_script).result())
    elif given.check.compares_tensors:
        return verdict(run_script(), recorded_values())
    else:
        run_script()
        print("The script ran to its end.")
        if given.check.expects_crash:
            return SURVIVED
        else:
            return 0


if given.check.expects_error:
    EXPECTED_ERROR = given.check.exception
if __name__ == "__main__":
    sys.exit(run_check())
