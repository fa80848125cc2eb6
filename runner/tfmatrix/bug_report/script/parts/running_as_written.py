"""Runs a case that is a flat script."""

from __future__ import annotations

import os
import sys
import tempfile
from typing import Any

import numpy as np

from . import given
from .leaves import named_leaves

THE_SCRIPT = given.case.text


def run_script() -> Any:
    """Run it as it is written. TensorFlow is not imported before it, so that what it sets first still counts."""
    with tempfile.NamedTemporaryFile("w", suffix=".py", encoding="utf-8") as file:  # AutoGraph reads the source
        print(THE_SCRIPT, file=file, flush=True)
        sys.argv = [os.path.abspath(given.case.entry)]
        if given.case.arguments:
            sys.argv += given.case.arguments
        names = {"__name__": "__main__", "__file__": sys.argv[0]}
        try:
            exec(compile(THE_SCRIPT, file.name, "exec"), names)
        except SystemExit as stop:
            if stop.code:
                print("The script ended with exit status", stop.code)
                if given.check.expects_exit:
                    sys.exit(1)
                else:
                    sys.exit(given.check.cannot_check)
    if given.check.compares_tensors:
        outputs = named_leaves({name: names[name] for name in given.case.outputs})
        return {"exit status": np.array(0), **{name: np.array(leaf) for name, leaf in outputs}}
