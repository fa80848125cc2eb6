"""Reach a remote Docker engine through the system's ssh."""

import contextlib
import socket
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path

from tfmatrix.backends import ssh
from tfmatrix.backends.pipes import last_line

_WAITING_CONNECTIONS = 32


class Tunnel:
    """A private socket. Each connection to it runs one `docker system dial-stdio` on the host.

    The SDK's own ssh:// transport needs paramiko, which ignores much of the user's SSH config.
    """

    def __init__(self, address: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tfmatrix-")
        self._log = Path(self._folder.name) / "log"
        self.socket_path = Path(self._folder.name) / "docker.sock"

        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.socket_path))
        listener.listen(_WAITING_CONNECTIONS)
        weakref.finalize(self, listener.close)

        # The thread is not given `self`, which would keep the tunnel from ever being collected.
        command = ssh.command(address.rstrip("/"), "docker system dial-stdio")
        threading.Thread(target=_serve, args=(listener, command, self._log), daemon=True).start()

    def last_error(self) -> str:
        """Return the last line that ssh wrote to stderr, if it wrote any."""
        try:
            return last_line(self._log.read_bytes())
        except OSError:
            return ""


def _serve(listener: socket.socket, command: list[str], log: Path) -> None:
    with contextlib.suppress(OSError):  # as when the listener is closed
        while True:
            connection, _ = listener.accept()
            with connection, log.open("ab") as errors:
                descriptor = connection.fileno()
                subprocess.Popen(command, stdin=descriptor, stdout=descriptor, stderr=errors, start_new_session=True)
