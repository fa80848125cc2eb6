"""List the backends. A new one needs its own module, an entry here, and its key of [hosts.*] in plan/schema.py.

The command line reads this table to print its help, so a backend's module is imported only when it is opened.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfmatrix.backends.backend import Backend
    from tfmatrix.environments.context import BuildContext
    from tfmatrix.plan.schema import Host

AUTO = "auto"  # not a backend: it leaves the choice to `Placement`


def _any_platform(platform: str, own_platform: str) -> bool:
    return True


@dataclass(frozen=True)
class BackendEntry:
    name: str  # results record it
    open: Callable[[BuildContext], Backend]
    host_key: str | None = None  # the key of a [hosts.*] table that selects it
    is_choice: bool = True  # whether `--backend` can choose it for the cells that have no such table
    # Given a cell's platform and this machine's, whether that choice holds for the cell. If not, `auto` places it.
    takes_platform: Callable[[str, str], bool] = _any_platform
    has_scheduler: bool = False  # whether something else chooses the machine of each worker


def _open_ssh(context: BuildContext) -> Backend:
    from tfmatrix.backends.ssh import SshBackend

    return SshBackend(context)


SSH = BackendEntry(name="ssh", open=_open_ssh, host_key="ssh", is_choice=False)


def _open_docker(context: BuildContext) -> Backend:
    from tfmatrix.backends.docker.backend import DockerBackend

    return DockerBackend(context)


def _all_but_this_mac(platform: str, own_platform: str) -> bool:
    """Leave out a Mac's own platform, since a container on a Mac is Linux."""
    return not (platform == own_platform and platform.startswith("macos"))


DOCKER = BackendEntry(name="docker", open=_open_docker, host_key="docker", takes_platform=_all_but_this_mac)


def _open_venv(context: BuildContext) -> Backend:
    from tfmatrix.backends.venv import VenvBackend

    return VenvBackend(context)


def _only_own_platform(platform: str, own_platform: str) -> bool:
    return platform == own_platform


VENV = BackendEntry(name="venv", open=_open_venv, takes_platform=_only_own_platform)


def _open_slurm(context: BuildContext) -> Backend:
    from tfmatrix.backends.clusters.slurm import SlurmBackend

    return SlurmBackend(context)


SLURM = BackendEntry(name="slurm", open=_open_slurm, host_key="slurm", is_choice=False, has_scheduler=True)


def _open_kubernetes(context: BuildContext) -> Backend:
    from tfmatrix.backends.clusters.kubernetes import KubernetesBackend

    return KubernetesBackend(context)


KUBERNETES = BackendEntry(
    name="kubernetes", open=_open_kubernetes, host_key="kubernetes", is_choice=False, has_scheduler=True
)

# `doctor` and `--help` list them in this order.
BACKENDS: dict[str, BackendEntry] = {entry.name: entry for entry in (SSH, DOCKER, VENV, SLURM, KUBERNETES)}


def choices() -> list[str]:
    """List the names that `--backend` accepts."""
    names = [entry.name for entry in BACKENDS.values() if entry.is_choice]
    return [AUTO, *names]


def for_host(host: Host) -> BackendEntry:
    """Find the backend that a [hosts.*] table selects."""
    for entry in BACKENDS.values():
        if entry.host_key and getattr(host, entry.host_key, None):
            return entry
    raise AssertionError("the schema accepted a host that selects no backend")
