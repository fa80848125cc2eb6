"""Talk to a process that runs in a container of its own."""

import contextlib
import os
import socket
import struct
import time
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from docker.types import Mount

from tfmatrix import digests
from tfmatrix.backends.docker.engine import LABEL, Engine, failing_as
from tfmatrix.backends.pipes import LOG_TAIL_BYTES, last_line
from tfmatrix.backends.runtime import Ending
from tfmatrix.errors import NotRun
from tfmatrix.store.cache import Cache
from tfmatrix.worker.shared import wire
from tfmatrix.worker.shared.messages import IN_PLACE_ROOT

SCRATCH = "/scratch"

_CACHE_LABEL = f"{LABEL}.cache"
_RUN_LABEL = f"{LABEL}.run"
# The same two for an image, whose containers inherit its labels. The Dockerfile sets them.
_BUILT_WITH_LABEL = f"{LABEL}.built-with"
_BUILT_BY_LABEL = f"{LABEL}.built-by"

# Docker interleaves stdout and stderr in frames. The header of each gives its stream and its length.
_FRAME_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1

_MOST_MOUNTS = 100
_REMOVAL_TRIES = 200
_SECONDS_BETWEEN_TRIES = 0.05


def owner_label(cache: Cache) -> str:
    """Return the value that marks the containers of this machine and cache, since others may share the engine."""
    return digests.of_data(socket.gethostname(), str(cache.root))[:16]


def _is_of_dead_run(found: dict[str, Any], label: str, cache: Cache) -> bool:
    run_id = (found["Labels"] or {}).get(label, "")
    return run_id.isalnum() and not cache.is_running(run_id)


def remove_leftovers(engine: Engine, cache: Cache) -> None:
    """Remove the containers and the half-built images of runs that were stopped as they made them."""
    owner = owner_label(cache)
    for container in engine.api.containers(all=True, filters={"label": f"{_CACHE_LABEL}={owner}"}):
        if _is_of_dead_run(container, _RUN_LABEL, cache):
            with contextlib.suppress(NotRun), failing_as("remove"):
                engine.api.remove_container(container["Id"], force=True, v=True)

    for image in engine.api.images(filters={"label": f"{_BUILT_WITH_LABEL}={owner}", "dangling": True}):
        if _is_of_dead_run(image, _BUILT_BY_LABEL, cache):
            with contextlib.suppress(NotRun), failing_as("remove"):
                engine.api.remove_image(image["Id"])


def _names_an_error(line: str) -> bool:
    """Tell the last line of a Python traceback, or of the loader's error, from TensorFlow's ordinary logging."""
    return "Error" in line or "error" in line


def _mounts_of(data: Sequence[str]) -> list[Mount]:
    """Show each path read-only. Where they are very many, show their folders."""
    paths = set(data)
    while len(paths) > _MOST_MOUNTS:
        deepest = max(path.count("/") for path in paths)
        paths = {os.path.dirname(path) if path.count("/") == deepest else path for path in paths}

    outermost = [path for path in sorted(paths) if not any(path.startswith(f"{other}/") for other in paths)]
    return [Mount(IN_PLACE_ROOT + path, path, type="bind", read_only=True) for path in outermost]


class ContainerChannel:
    def __init__(
        self, engine: Engine, image: str, command: Sequence[str], env: list[str], cache: Cache, data: Sequence[str] = ()
    ) -> None:
        """`data` has the paths of the engine's machine that the process may read."""
        self._mounts = _mounts_of(data)
        self._api = engine.api
        self._log = b""
        self._left_in_frame = 0  # the bytes of stdout that come before the next header

        with failing_as("the container could not be started"):
            self._id = self._create(image, command, env, cache)
            try:
                self._attach()
                self._api.start(self._id)
            except BaseException:
                self._remove()
                raise

    def read(self, size: int) -> bytes:
        try:
            self._skip_to_stdout()
        except EOFError:
            return b""

        data: bytes = self._socket.recv(min(size, self._left_in_frame))
        self._left_in_frame -= len(data)
        return data

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._remove()
        self._socket.close()

    def withdraw(self) -> None:
        self.close()

    def ending(self) -> Ending:
        return Ending.LOST

    def exit_reason(self) -> str:
        # The engine removes a container as it ends, and its exit status with it, so only the log is left.
        line = last_line(self._log)
        if _names_an_error(line):
            return line
        return "its container was stopped, or the engine went away"

    def _create(self, image: str, command: Sequence[str], env: list[str], cache: Cache) -> str:
        host_config = self._api.create_host_config(
            auto_remove=True, network_mode="none", log_config={"type": "none"}, cap_drop=["ALL"], mounts=self._mounts
        )
        container = self._api.create_container(
            image,
            entrypoint=list(command),
            command=[],
            environment=env,
            stdin_open=True,
            user="0",
            volumes=[SCRATCH],  # faster than the image's own file system
            labels={_CACHE_LABEL: owner_label(cache), _RUN_LABEL: cache.run_id},
            host_config=host_config,
            use_config_proxy=False,
        )
        return container["Id"]

    def _attach(self) -> None:
        self._stream = self._api.attach_socket(self._id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        # With some transports the SDK returns the socket, and with others a file around it.
        self._socket = getattr(self._stream, "_sock", self._stream)
        self._socket.settimeout(None)

    def _skip_to_stdout(self) -> None:
        """Move frames of stderr to the log, until the next byte is one of stdout."""
        while self._left_in_frame == 0:
            stream, length = _FRAME_HEADER.unpack(wire.take(self._socket.recv, _FRAME_HEADER.size))
            if stream == _STDOUT:
                self._left_in_frame = length
            else:
                log = self._log + wire.take(self._socket.recv, length)
                self._log = log[-LOG_TAIL_BYTES:]

    def _remove(self) -> None:
        """Remove the container, and wait until the engine has forgotten it or stops answering."""
        for _ in range(_REMOVAL_TRIES):
            try:
                self._api.remove_container(self._id, force=True, v=True)
                return
            except OSError as error:
                is_being_removed = getattr(error, "status_code", None) == HTTPStatus.CONFLICT
                if not is_being_removed:
                    return
            time.sleep(_SECONDS_BETWEEN_TRIES)
