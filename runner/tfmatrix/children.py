"""Helper programs that must end when their run is interrupted, whichever thread started them."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any


class ChildProcesses:
    """The helper programs of one run, such as uv and ssh."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()

    @contextlib.contextmanager
    def running(self, command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Start a program with the options of `subprocess.Popen`, and wait for it when the block ends."""
        with subprocess.Popen(command, **options) as process:
            self._running.add(process)
            try:
                yield process
            finally:
                self._running.discard(process)

    def stop_all(self) -> None:
        for process in list(self._running):
            process.kill()
