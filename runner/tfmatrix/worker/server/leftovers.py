"""Remove the folders of workers that were killed, which no one else on their host would."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
from pathlib import Path

_LOCK = "worker.lock"


def claim(scratch: Path) -> None:
    """Hold this worker's folder for as long as it lives. The lock has its name only once it is taken."""
    descriptor = os.open(scratch / f"new-{_LOCK}", os.O_CREAT | os.O_WRONLY)
    with contextlib.suppress(OSError):  # a file system may have no locks
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.rename(scratch / f"new-{_LOCK}", scratch / _LOCK)


def clear_beside(scratch: Path) -> None:
    for lock in list(scratch.parent.glob(f"tfmatrix-*/{_LOCK}")):
        with contextlib.suppress(OSError), lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)
