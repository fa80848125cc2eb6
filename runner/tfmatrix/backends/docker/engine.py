"""Connect to a Docker engine, and turn its errors into ours."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

import docker
import requests
import urllib3
from docker.errors import DockerException

from tfmatrix.backends.docker import endpoints
from tfmatrix.backends.docker.tunnel import Tunnel
from tfmatrix.environments.uv import without_addresses
from tfmatrix.errors import NotRun
from tfmatrix.worker.shared.machine import ARCHITECTURES

LABEL = "tfmatrix"

_NO_ANSWER = "no Docker engine answers"
_LONGEST_EXPLANATION = 300
_TIMEOUT_SECONDS = 120
_POOLED_CONNECTIONS = 32
_CONNECTION_ERRORS = (
    ConnectionError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,  # the connection broke during an answer
)


def image_prefix() -> str:
    return os.environ.get("TFMATRIX_IMAGE_PREFIX", "tfmatrix")


class DockerFailed(NotRun):
    """A call to an engine failed with `error`."""

    def __init__(self, what: str, error: Exception) -> None:
        self._error = error
        self._explanation = str(getattr(error, "explanation", None) or error)
        super().__init__(f"{what}: {without_addresses(self._explanation)[:_LONGEST_EXPLANATION]}")

    def is_connection_failure(self) -> bool:
        """Tell whether the engine was out of reach. The SDK wraps that error when it asks for the engine's version."""
        return isinstance(self._error, _CONNECTION_ERRORS) or isinstance(self._error.__cause__, _CONNECTION_ERRORS)

    def is_missing_program(self) -> bool:
        """Tell whether a container lacks the program that it was to run. Docker says that only in words."""
        return "executable file not found" in self._explanation


@contextlib.contextmanager
def failing_as(what: str) -> Iterator[None]:
    """Raise DockerFailed for any error of the SDK, which raises its own, those of requests and those of urllib3."""
    try:
        yield
    except (DockerException, OSError, urllib3.exceptions.HTTPError) as error:
        raise DockerFailed(what, error) from None


def wait_for_success(events: Iterable[dict[str, Any]]) -> None:
    """Follow a pull or a build to its end. The engine reports their failures as events, which the SDK passes on."""
    for event in events:
        if "error" in event:
            raise OSError(event["error"])


class Engine:
    """A connection to the engine of an address or a context, or else to the one that `docker` would use."""

    def __init__(self, name: str | None = None) -> None:
        self._tunnel: Tunnel | None = None
        try:
            with failing_as(_NO_ANSWER):
                self.api: Any = self._connect(name)
                about = self.api.version()
        except DockerFailed as failure:
            if self._tunnel and self._tunnel.last_error():
                raise NotRun(f"{_NO_ANSWER}: {self._tunnel.last_error()}") from None
            if failure.is_connection_failure():  # its details would tell the user nothing more
                raise NotRun(_NO_ANSWER) from None
            raise

        self.version: str = about["Version"]
        architecture = ARCHITECTURES.get(about["Arch"], about["Arch"])
        self.platform = f"{about['Os']}/{architecture}"

    def _connect(self, name: str | None) -> docker.APIClient:
        arguments = endpoints.client_arguments(name)
        if arguments["base_url"].startswith("ssh://"):
            self._tunnel = Tunnel(arguments["base_url"])
            arguments = {"base_url": f"unix://{self._tunnel.socket_path}"}
        return docker.APIClient(
            **arguments, version="auto", timeout=_TIMEOUT_SECONDS, max_pool_size=_POOLED_CONNECTIONS
        )

    def build(self, **options: Any) -> Iterable[dict[str, Any]]:
        """The SDK would read all of the user's registry logins and send them along. Our builds pull nothing."""
        self.api._set_auth_headers = lambda headers: None
        return self.api.build(**options)

    def image(self, name: str) -> dict[str, Any] | None:
        """Return the engine's description of an image, or None if it has no such image."""
        try:
            return self.api.inspect_image(name)
        except docker.errors.NotFound:
            return None
