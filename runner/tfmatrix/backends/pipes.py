"""Talk to a worker that is a child process, or that is behind one."""

import contextlib
import fcntl
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from tfmatrix.backends.runtime import Ending
from tfmatrix.errors import NotRun

LOG_TAIL_BYTES = 4000  # how much of a worker's stderr is searched for its last line
_LONGEST_LINE = 400
_PIPE_BYTES = 1 << 20
_SECONDS_TO_END = 2


def last_line(log: bytes) -> str:
    """Return the last line that is not blank, cut to a length that fits in a message."""
    for line in reversed(log.decode(errors="replace").splitlines()):
        if line.strip():
            return line.strip()[:_LONGEST_LINE]
    return ""


class PipeChannel:
    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the channel
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=env,
                bufsize=0,
                start_new_session=True,  # so that Ctrl-C reaches the controller alone, which then ends it in order
            )
        except OSError as error:
            raise NotRun(f"{os.path.basename(command[0])} could not be started: {error.strerror}") from None

        assert self._process.stdin and self._process.stdout
        self._stdin = self._process.stdin
        self._stdout = self._process.stdout

        # Larger pipes mean fewer reads of big tensors. Only Linux can resize them.
        for pipe in (self._stdin, self._stdout):
            with contextlib.suppress(AttributeError, OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def read(self, size: int) -> bytes:
        return self._stdout.read(size)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            written = self._stdin.write(rest)
            rest = rest[written:]

    def close(self) -> None:
        self._stdin.close()
        if not self._ends_soon():
            self._process.terminate()
        if not self._ends_soon():
            self._process.kill()
        self._process.wait()

    def withdraw(self) -> None:
        self._process.terminate()
        self.close()

    def ending(self) -> Ending:
        return Ending.LOST

    def whole_log(self) -> str:
        self._ends_soon()
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def exit_reason(self) -> str:
        was_signalled = self._ends_soon() and self._process.returncode < 0
        log_size = os.fstat(self._log.fileno()).st_size
        self._log.seek(max(0, log_size - LOG_TAIL_BYTES))
        last_words = last_line(self._log.read())

        if not was_signalled:
            return last_words or "it ended without a word"
        if self._process.returncode == -signal.SIGABRT and last_words:  # a library that aborts says why
            return f"it aborted: {last_words}"
        return f"it was ended by signal {-self._process.returncode}"

    def _ends_soon(self) -> bool:
        try:
            self._process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            return False
        return True
