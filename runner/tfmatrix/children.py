"""Helper programs that must end when their run is interrupted or killed, whichever thread started them."""

import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

# It waits for a line. If its input ends without one, we have been killed, and it ends the program.
_WATCHER = 'read -r _ || kill "$1"'


@contextlib.contextmanager
def _ended_if_we_die(pid: int) -> Iterator[None]:
    command = ["/bin/sh", "-c", _WATCHER, "sh", str(pid)]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        watcher.communicate(b"\n")


class ChildProcesses:
    """The helper programs of one run, such as uv and ssh."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()

    @contextlib.contextmanager
    def running(self, command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Start a program with the options of `subprocess.Popen`, and wait for it when the block ends."""
        with subprocess.Popen(command, **options) as process, _ended_if_we_die(process.pid):
            self._running.add(process)
            try:
                yield process
            finally:
                self._running.discard(process)

    def stop_all(self) -> None:
        for process in list(self._running):
            process.kill()
