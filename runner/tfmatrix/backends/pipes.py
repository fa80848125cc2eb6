"""A channel to a worker that is a child process, or that is behind one."""

import contextlib
import fcntl
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from tfmatrix.errors import NotRun


def last_line(log: bytes) -> str:
    lines = [line.strip() for line in log.decode(errors="replace").splitlines() if line.strip()]
    return lines[-1][:400] if lines else ""


class PipeChannel:
    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the channel
            # In a session of its own, so that Ctrl-C reaches the controller alone, which then ends it in order.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._log, env=env, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise NotRun(f"{os.path.basename(command[0])} could not be started: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        self._in, self._out = self._process.stdin, self._process.stdout
        for end in (self._in, self._out):
            with contextlib.suppress(AttributeError, OSError):  # fewer, larger reads of big tensors
                fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 1 << 20)

    def read(self, size: int) -> bytes:
        return self._out.read(size)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._in.write(rest) :]

    def close(self) -> None:
        self._in.close()
        for urge in (self._process.terminate, self._process.kill):
            try:
                self._process.wait(2)
            except subprocess.TimeoutExpired:
                urge()
        self._process.wait()

    def exit_reason(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        status = self._process.returncode
        if status is not None and status < 0:
            return f"it was ended by signal {-status}"
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 4000))
        return last_line(self._log.read()) or "it ended without a word"
