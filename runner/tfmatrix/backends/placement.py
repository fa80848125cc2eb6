"""Decide which backend runs an environment, and on which machine."""

import dataclasses
import threading

from tfmatrix.backends import table
from tfmatrix.backends.backend import Backend
from tfmatrix.backends.clusters import receipts
from tfmatrix.backends.runtime import Cluster, Runtime
from tfmatrix.backends.table import BackendEntry
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.schema import Config
from tfmatrix.worker.shared.machine import this_platform


class Placement:
    """The backends of one run. `backend` is the value of `--backend`."""

    def __init__(self, config: Config, backend: str, context: BuildContext) -> None:
        self.config = config
        self.backend = backend
        self.context = context

        self._opened: dict[str, Backend] = {}
        self._opening = threading.Lock()
        self._automatic: BackendEntry | None = None
        self._deciding = threading.Lock()

    def prepare(self, lock: Lock, host: str) -> Runtime:
        """Build the environment where its cells will run."""
        if host in self.config.hosts:
            host_table = self.config.hosts[host]
            entry = table.for_host(host_table)
        else:
            host_table = None
            entry = self._for_this_machine(lock.environment)
        runtime = self._open(entry).prepare(lock, host_table, self.config)
        return dataclasses.replace(runtime, backend=entry.name)

    def has_scheduler(self, host: str) -> bool:
        return host in self.config.hosts and table.for_host(self.config.hosts[host]).has_scheduler

    def cluster(self, host: str) -> Cluster:
        host_table = self.config.hosts[host]
        cluster = self._open(table.for_host(host_table)).cluster(host, host_table)
        assert cluster, "a backend with a scheduler has to write `cluster`"
        return cluster

    def withdraw_leftovers(self) -> None:
        for name in receipts.backends_with_any(self.context.cache) & table.BACKENDS.keys():
            for line in self._open(table.BACKENDS[name]).withdraw_leftovers():
                self.context.progress.say(line)

    def _open(self, entry: BackendEntry) -> Backend:
        with self._opening:
            if entry.name not in self._opened:
                self._opened[entry.name] = entry.open(self.context)
            return self._opened[entry.name]

    def _for_this_machine(self, environment: Environment) -> BackendEntry:
        platform = environment.platform
        own_platform = this_platform()

        if self.backend != table.AUTO:
            chosen = table.BACKENDS[self.backend]
            if chosen.takes_platform(platform, own_platform):
                return chosen

        if not table.VENV.takes_platform(platform, own_platform):
            return table.DOCKER
        if not table.DOCKER.takes_platform(platform, own_platform):
            return table.VENV

        # This is settled once, so that a run does not mix the two.
        with self._deciding:
            if self._automatic is None:
                self._automatic = self._docker_if_usable(environment)
            return self._automatic

    def _docker_if_usable(self, environment: Environment) -> BackendEntry:
        from tfmatrix.backends.docker.backend import DockerBackend  # the SDK is slow to import

        docker = self._open(table.DOCKER)
        assert isinstance(docker, DockerBackend)
        try:
            docker.require_engine_and_base(environment, self.config)
        except NotRun as reason:
            self.context.progress.say(f"Using virtual environments, since {reason}.")
            return table.VENV
        return table.DOCKER
