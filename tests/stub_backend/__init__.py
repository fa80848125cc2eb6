"""A backend whose workers have numpy in the place of TensorFlow, for quick tests of scheduling, reuse and faults.

All else is real: the command, the worker's main loop, its processes and limits, the messages, freezing, nudging and
recording. The files in `overlay` replace the few modules of the worker that need TensorFlow. `python -m stub_backend`
is the `tfmatrix` command with this backend added, under the name "stub".

A case for it has `inputs()`, `step()` and perhaps `build()` and `reference()`, in numpy. It finds the name of its
mode's runner in the variable STUB_RUNNER, and its cell's version in STUB_TENSORFLOW. Only the environments whose locks
ship with tfmatrix can be used without a package index.
"""

import sys
import sysconfig
from pathlib import Path

from tfmatrix.backends.backend import Backend
from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.backends.table import BACKENDS, BackendEntry
from tfmatrix.cli.main import main as tfmatrix

OVERLAY = Path(__file__).with_name("overlay")


def _arguments_with_overlay():
    """The usual start of a worker, with the overlay copied over its code before that is imported."""
    *flags, boot = PYTHON_ARGUMENTS
    unpack, _, serve = boot.partition("from tfmatrix_worker")
    copy = f"import shutil; shutil.copytree({str(OVERLAY)!r}, sys.path[0] + '/tfmatrix_worker', dirs_exist_ok=True); "
    return [*flags, f"{unpack}{copy}from tfmatrix_worker{serve}"]


class StubBackend(Backend):
    def __init__(self, context):
        self._context = context

    def prepare(self, lock, host, config):
        own_variables = {
            "TFMATRIX_SITE": sysconfig.get_path("purelib"),
            "TMPDIR": str(self._context.cache.scratch),
            "STUB_TENSORFLOW": lock.environment.version,
            "OPENBLAS_NUM_THREADS": "1",
        }

        def launch(variables):
            return PipeChannel([sys.executable, *_arguments_with_overlay()], env=variables | own_variables)

        return Runtime(identity={}, launch=launch)


STUB = BackendEntry(name="stub", open=StubBackend)


def main():
    BACKENDS[STUB.name] = STUB
    return tfmatrix()
