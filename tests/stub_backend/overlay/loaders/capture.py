"""A script runs whole as it is loaded, and its one output is its top-level VALUE, or what that returns."""

import runpy
import sys

from .case import Case


def load(job):
    path = str(job.folders.work / job.case.entry)
    sys.argv = [path, *job.case.options.get("args", [])]
    value = runpy.run_path(path, run_name="__main__").get("VALUE", 1.5)
    return Case(step=value if callable(value) else lambda: value)
