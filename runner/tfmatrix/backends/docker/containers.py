"""A channel to a process in a container of its own."""

import contextlib
import socket
import struct
import time
from collections.abc import Sequence

from tfmatrix import digests
from tfmatrix.backends.docker.engine import LABEL, Engine, failing_as
from tfmatrix.backends.pipes import last_line
from tfmatrix.errors import NotRun
from tfmatrix.store.cache import Cache
from tfmatrix.worker.shared import wire

SCRATCH = "/scratch"


def owner_label(cache: Cache) -> str:
    return digests.of_data(socket.gethostname(), str(cache.root))[:16]


def remove_leftovers(engine: Engine, cache: Cache) -> None:
    """Containers end with their stdin, so this finds only those of a run that was killed as it made them."""
    for container in engine.api.containers(all=True, filters={"label": f"{LABEL}.cache={owner_label(cache)}"}):
        run = container["Labels"].get(f"{LABEL}.run", "")
        if run.isalnum() and not cache.is_running(run):
            with contextlib.suppress(NotRun), failing_as("remove"):
                engine.api.remove_container(container["Id"], force=True, v=True)


class ContainerChannel:
    def __init__(self, engine: Engine, image: str, command: Sequence[str], env: list[str], cache: Cache) -> None:
        self._api, self._log, self._left = engine.api, b"", 0
        with failing_as("the container could not be started"):
            host = self._api.create_host_config(
                auto_remove=True, network_mode="none", log_config={"type": "none"}, cap_drop=["ALL"]
            )
            self._id = self._api.create_container(
                image,
                entrypoint=list(command),
                command=[],
                environment=env,
                stdin_open=True,
                user="0",
                volumes=[SCRATCH],  # faster than the image's own file system
                labels={f"{LABEL}.cache": owner_label(cache), f"{LABEL}.run": cache.run_id},
                host_config=host,
                use_config_proxy=False,
            )["Id"]
            try:
                self._stream = self._api.attach_socket(
                    self._id, dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
                )
                self._socket = getattr(self._stream, "_sock", self._stream)
                self._socket.settimeout(None)
                self._api.start(self._id)
            except BaseException:
                self._remove()
                raise

    def read(self, size: int) -> bytes:
        """Docker interleaves stdout and stderr, in frames."""
        try:
            while not self._left:
                stream, length = struct.unpack(">BxxxI", wire.take(self._socket.recv, 8))
                if stream == 1:
                    self._left = length
                else:
                    self._log = (self._log + wire.take(self._socket.recv, length))[-4000:]
        except EOFError:
            return b""
        data: bytes = self._socket.recv(min(size, self._left))
        self._left -= len(data)
        return data

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def _remove(self) -> None:
        for _ in range(200):  # until the engine no longer knows it, or no longer answers
            try:
                self._api.remove_container(self._id, force=True, v=True)
                return
            except OSError as error:
                if getattr(error, "status_code", None) != 409:  # 409: it is already being removed
                    return
            time.sleep(0.05)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._remove()
        self._socket.close()

    def exit_reason(self) -> str:
        said = last_line(self._log)
        explains = said.startswith("TensorFlow did not start") or "rror" in said
        return said if explains else "its container was stopped, or the engine went away"
