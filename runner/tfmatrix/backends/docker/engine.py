"""Connect to a Docker engine."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
from docker.context.config import get_current_context_name
from docker.errors import DockerException
from docker.tls import TLSConfig
from docker.utils import kwargs_from_env

from tfmatrix import digests
from tfmatrix.backends import ssh
from tfmatrix.backends.pipes import last_line
from tfmatrix.environments.uv import without_addresses
from tfmatrix.errors import NotRun
from tfmatrix.worker.shared.machine import ARCHITECTURES

LABEL = "tfmatrix"


def image_prefix() -> str:
    return os.environ.get("TFMATRIX_IMAGE_PREFIX", "tfmatrix")


@contextlib.contextmanager
def failing_as(what: str) -> Iterator[None]:
    """The SDK raises its own errors, those of requests and those of urllib3."""
    import urllib3

    try:
        yield
    except (DockerException, OSError, urllib3.exceptions.HTTPError) as error:
        said = getattr(error, "explanation", None) or error
        raise NotRun(f"{what}: {without_addresses(str(said))[:300]}") from None


class _Tunnel:
    """A private socket, each connection to which is one `docker system dial-stdio` over the system's ssh.

    The SDK's own ssh:// transport needs paramiko, which ignores much of the user's SSH config.
    """

    def __init__(self, address: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tfmatrix-")
        self.log = os.path.join(self._folder.name, "log")
        self.path = os.path.join(self._folder.name, "docker.sock")
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self.path)
        listener.listen(32)
        weakref.finalize(self, listener.close)
        command = ssh.command(address.rstrip("/"), "docker system dial-stdio")
        threading.Thread(target=self._serve, args=(listener, command, self.log), daemon=True).start()

    @staticmethod
    def _serve(listener: socket.socket, command: list[str], log: str) -> None:
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as peer, open(log, "ab") as errors:
                    end = peer.fileno()
                    subprocess.Popen(command, stdin=end, stdout=end, stderr=errors, start_new_session=True)

    def complaint(self) -> str:
        with contextlib.suppress(OSError), open(self.log, "rb") as log:
            return last_line(log.read())
        return ""


def _context(name: str) -> dict[str, Any]:
    """The SDK finds no context unless a config.json exists too, and then falls back to the wrong machine."""
    store = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "contexts"
    folder = digests.of_bytes(name.encode())
    try:
        endpoint = json.loads((store / "meta" / folder / "meta.json").read_bytes())["Endpoints"]["docker"]
    except (OSError, ValueError, KeyError):
        raise NotRun(f"there is no Docker context named {name}; `docker context ls` lists them") from None
    keys = {path.stem: str(path) for path in (store / "tls" / folder / "docker").glob("*.pem")}
    pair = (keys["cert"], keys["key"]) if {"cert", "key"} <= keys.keys() else None
    tls = keys and TLSConfig(pair, keys.get("ca"), verify=not endpoint.get("SkipTLSVerify"))
    return {"base_url": endpoint["Host"], "tls": tls or False}


def _endpoint(name: str | None) -> dict[str, Any]:
    """Client arguments for an address, a context's name, or the engine that `docker` itself would use."""
    if name and "://" in name:
        return {"base_url": name}
    if not name and os.environ.get("DOCKER_HOST"):
        return dict(kwargs_from_env())
    name = name or os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    return {"base_url": "unix:///var/run/docker.sock"} if name == "default" else _context(name)


class Engine:
    def __init__(self, name: str | None = None) -> None:
        self._tunnel = None
        try:
            with failing_as("no Docker engine answers"):
                endpoint = _endpoint(name)
                if endpoint["base_url"].startswith("ssh://"):
                    self._tunnel = _Tunnel(endpoint["base_url"])
                    endpoint = {"base_url": f"unix://{self._tunnel.path}"}
                self.api: Any = docker.APIClient(**endpoint, version="auto", timeout=120, max_pool_size=32)
                about = self.api.version()
        except NotRun as failure:
            complaint = self._tunnel.complaint() if self._tunnel else ""
            if complaint or "Connection" in str(failure):
                raise NotRun("no Docker engine answers" + (complaint and f": {complaint}")) from None
            raise
        self.version: str = about["Version"]
        self.platform = f"{about['Os']}/{ARCHITECTURES.get(about['Arch'], about['Arch'])}"

    def image(self, name: str) -> dict[str, Any] | None:
        try:
            return self.api.inspect_image(name)
        except docker.errors.NotFound:
            return None
