"""Say what a backend does: it prepares, checks and cleans a host."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from tfmatrix.backends.runtime import Cluster, Runtime
from tfmatrix.environments.locks import Lock
from tfmatrix.plan.schema import Config, Host


@dataclass(frozen=True)
class Finding:
    """One line of `tfmatrix doctor`."""

    subject: str
    text: str


class Backend(Protocol):
    """A way to start workers. A subclass has to write `prepare`, and `check_host` if it has a `host_key`.

    A run opens each backend once, and may call it from several threads at a time.
    """

    def prepare(self, lock: Lock, host: Host | None, config: Config) -> Runtime:
        """Build the environment on a host, or raise NotRun. `host` is None if the cell has no [hosts.*] table."""

    def cluster(self, name: str, host: Host) -> Cluster | None:
        """Begin this run's dealings with the scheduler of the host `name`, if it has one."""
        return None

    def withdraw_leftovers(self) -> Iterable[str]:
        """Withdraw what killed runs have left with a scheduler, and report that line by line."""
        return ()

    def check(self) -> Iterable[Finding]:
        """Report what this machine has of the things that the backend needs."""
        return ()

    def check_host(self, host: Host) -> str:
        """Reach a host and return its platform, or raise NotRun. Only a backend with a `host_key` is asked."""
        raise TypeError(f"{type(self).__name__} has no hosts")

    def clean(self, remove: bool) -> Iterable[str]:
        """Report, line by line, what the backend keeps outside the cache, and remove that if `remove` is true."""
        return ()
