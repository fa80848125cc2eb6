"""What the benchmarks share: a throwaway project, timing, and the Python of its environment."""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import Project  # noqa: E402
from tfmatrix.store.cache import Cache  # noqa: E402


@contextlib.contextmanager
def project():
    """It shares the environments of the user's cache, and nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        made = Project(Path(folder), Cache().root)
        del made.env["TFMATRIX_IMAGE_PREFIX"]
        made.env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed tfmatrix has its bytecode
        yield made


def timed(work):
    """Seconds on the clock, and CPU seconds of this process and the descendants that it waits for."""
    began, used = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - began, sum(os.times()[:4]) - used


def peak_megabytes(process):
    """Wait for the process, and return the most memory that it held itself, without its workers."""
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        time.sleep(0.05)
    return peak / 1000


def machine():
    from tfmatrix.worker.shared.machine import describe

    return "{cpu}, {cores} cores".format(**vars(describe())) + f", load {os.getloadavg()[0]:.1f}"
