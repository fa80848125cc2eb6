"""Describe what a backend provides: a built environment in which workers can be started."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

# This program reads the worker's zip from stdin, after ten digits that give its length, and runs it. It is one line,
# so that it passes through any login shell. Buffered reading is safe, since the controller sends nothing more until
# the worker greets it.
_BOOT = (
    "import io, os, sys, tempfile, zipfile; "
    "read = sys.stdin.buffer.read; "
    "code = io.BytesIO(read(int(read(10)))); "
    'sys.path[0] = os.path.realpath(tempfile.mkdtemp(prefix="tfmatrix-")); '
    "zipfile.ZipFile(code).extractall(sys.path[0]); "
    "from tfmatrix_worker.server.main import serve; "
    "serve(sys.path[0])"
)
PYTHON_ARGUMENTS = ("-S", "-c", _BOOT)  # -S keeps the interpreter's own packages out


class Ending(enum.Enum):
    """Why a worker has ended without being told to."""

    LOST = enum.auto()  # it was pre-empted, deleted or cut off, so another may do better
    OUT_OF_MEMORY = enum.auto()
    REFUSED = enum.auto()  # another would end in the same way


class Channel(Protocol):
    """A worker's stdin and stdout."""

    def read(self, size: int) -> bytes:
        """Read up to `size` bytes. There are none once the worker has ended."""

    def write(self, data: bytes) -> None:
        """Write all of `data`."""

    def close(self) -> None:
        """End the worker, and wait until it is gone."""

    def exit_reason(self) -> str:
        """Say why the worker ended, as far as is known."""

    def ending(self) -> Ending:
        """Tell the same to a program."""

    def withdraw(self) -> None:
        """Like `close`, for a worker that has not started, and so would not notice the end of its input."""


class Cluster(Protocol):
    """A scheduler that places the workers of one host, for the length of one run."""

    noun: str  # what it calls a worker

    def why_waiting(self) -> str:
        """Say why workers have not started, in the scheduler's own words. It is empty if that is not known."""

    def withdraw_all(self) -> None:
        """Make sure that nothing of the run is left, or raise NotRun."""


@dataclass(frozen=True)
class Runtime:
    """An environment that is built on its host."""

    identity: dict[str, str]  # all that could change a result, apart from the lock and the machine
    launch: Callable[[dict[str, str]], Channel]  # starts a worker, given all of its environment variables
    emulated: bool = False
    is_container: bool = False  # whether its workers have a file system of their own, which ends with them
    is_remote: bool = False  # whether its workers see the files of another machine
    # Like `launch`, for workers that would not otherwise see these paths of the host.
    launch_with_data: Callable[[dict[str, str], Sequence[str]], Channel] | None = None
    backend: str = ""  # `Placement` fills in the name from the table
