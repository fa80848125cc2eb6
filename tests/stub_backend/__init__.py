"""A backend whose workers have numpy in the place of TensorFlow, for quick tests of scheduling, reuse and faults.

All else is real: the command, the worker's main loop, its processes and limits, the messages, freezing, nudging and
recording. The files in `overlay` replace the few modules of the worker that need TensorFlow. `python -m stub_backend`
is the `tfmatrix` command with this backend added, under the name "stub". `StubProject` runs it.

A case for it has `inputs()`, `step()` and perhaps `build()` and `reference()`, in numpy. It finds the name of its
mode's runner in the variable STUB_RUNNER, and its cell's version in STUB_TENSORFLOW. Only the environments whose locks
ship with tfmatrix can be used without a package index.
"""

import compileall
import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from tfmatrix import shipped
from tfmatrix.backends.backend import Backend
from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.runtime import Runtime
from tfmatrix.backends.table import BACKENDS, BackendEntry
from tfmatrix.cli.main import main as tfmatrix

OVERLAY = Path(__file__).with_name("overlay")


# Like the usual start of a worker, but it links to the code in its argument in place of unpacking what it is sent.
BOOT = """
import os, sys, tempfile
sys.stdin.buffer.read(int(sys.stdin.buffer.read(10)))
scratch = sys.path[0] = os.path.realpath(tempfile.mkdtemp(prefix="tfmatrix-"))
os.symlink(sys.argv[1], scratch + "/tfmatrix_worker")
from tfmatrix_worker.server.main import serve
serve(scratch)
"""


def write_worker(folder):
    """Put the worker's code with the overlay in a folder, compiled once for all runs. STUB_WORKER has to name it."""
    for source in (shipped.PACKAGE / "worker", OVERLAY):
        shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=2)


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
            prefix = json.loads(os.environ.get("STUB_PREFIX", "[]"))  # a command that makes it seem another machine
            return PipeChannel(
                [*prefix, sys.executable, "-S", "-c", BOOT, os.environ["STUB_WORKER"]], env=variables | own_variables
            )

        return Runtime(identity={}, launch=launch)


STUB = BackendEntry(name="stub", open=StubBackend)


def main():
    BACKENDS[STUB.name] = STUB
    if os.environ.keys() & {"STUB_NODES", "STUB_SIMULATION"}:
        from stub_backend.cluster import SCHEDULER

        BACKENDS[SCHEDULER.name] = SCHEDULER
    return tfmatrix()
