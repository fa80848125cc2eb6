"""What a backend provides: a built environment in which workers can be started."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

# Reads the worker's zip from stdin, and runs it. It is one line, so that it passes through any login shell. Buffered
# reading is safe, since the controller sends nothing more until the worker greets it.
_BOOT = (
    "import io, os, sys, tempfile, zipfile; read = sys.stdin.buffer.read; code = io.BytesIO(read(int(read(10)))); "
    'sys.path[0] = os.path.realpath(tempfile.mkdtemp(prefix="tfmatrix-")); '
    "zipfile.ZipFile(code).extractall(sys.path[0]); from tfmatrix_worker.server.main import serve; serve(sys.path[0])"
)
PYTHON_ARGUMENTS = ("-S", "-c", _BOOT)  # -S keeps the interpreter's own packages out


class Channel(Protocol):
    """A worker's stdin and stdout."""

    def read(self, size: int) -> bytes: ...

    def write(self, data: bytes) -> None: ...

    def close(self) -> None:
        """End the worker, and wait until it is gone."""

    def exit_reason(self) -> str:
        """Why it ended, as far as is known."""


@dataclass(frozen=True)
class Runtime:
    backend: str
    identity: dict[str, str]  # all that could change a result, apart from the lock and the machine
    launch: Callable[[dict[str, str]], Channel]  # given the worker's whole environment
    emulated: bool = False
