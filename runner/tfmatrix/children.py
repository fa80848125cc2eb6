"""Helper programs that must end when a run is interrupted, whichever thread started them."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

_running: set[subprocess.Popen[bytes]] = set()


@contextlib.contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        _running.add(process)
        try:
            yield process
        finally:
            _running.discard(process)


def stop_all() -> None:
    for process in list(_running):
        process.kill()
