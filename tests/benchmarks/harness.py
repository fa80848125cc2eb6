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
        yield made


def timed(work, *args, **options):
    began = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - began


def peak_megabytes(process):
    """Wait for the process, and return the most memory that it held itself, without its workers."""
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        time.sleep(0.05)
    return peak / 1000


def machine():
    from tfmatrix.worker.machine import describe

    return "{cpu}, {cores} cores".format(**describe()) + f", load {os.getloadavg()[0]:.1f}"
