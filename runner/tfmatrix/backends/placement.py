"""Decide which backend runs an environment, and on which machine."""

import threading
from typing import TYPE_CHECKING

from tfmatrix.backends import ssh, venv
from tfmatrix.backends.runtime import Runtime
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.schema import Config
from tfmatrix.worker.shared.machine import this_platform

if TYPE_CHECKING:  # the SDK is slow to import, and the other backends do without it
    from tfmatrix.backends.docker.engine import Engine


class Placement:
    def __init__(self, config: Config, backend: str, context: BuildContext) -> None:
        self.config, self.backend, self.context = config, backend, context
        self._engines: dict[str | None, Engine] = {}
        self._connecting: dict[str | None, threading.Lock] = {}
        self._deciding = threading.Lock()

    def engine(self, name: str | None = None) -> "Engine":
        from tfmatrix.backends.docker import containers, engine

        with self._connecting.setdefault(name, threading.Lock()):
            if name not in self._engines:
                connected = engine.Engine(name)
                with engine.failing_as("the Docker engine failed"):
                    containers.remove_leftovers(connected, self.context.cache)
                self._engines[name] = connected
            return self._engines[name]

    def _uses_docker(self, environment: Environment) -> bool:
        """For an environment of this machine's own platform. `auto` is settled once, so a table has one backend."""
        with self._deciding:
            if self.backend == "auto":
                from tfmatrix.backends.docker import bases

                try:
                    if self.engine().platform != environment.platform:
                        raise NotRun(f"the Docker engine runs {self.engine().platform}")
                    bases.find(self.engine(), environment, self.config.base, self.context)
                    self.backend = "docker"
                except NotRun as reason:
                    self.context.progress.say(f"Using virtual environments, since {reason}.")
                    self.backend = "venv"
            return self.backend == "docker"

    def _in_docker(self, lock: Lock, name: str | None) -> Runtime:
        from tfmatrix.backends.docker import images

        platform, elsewhere = lock.environment.platform, "give the cell a `host`, or use `tfmatrix workflow`"
        if platform.startswith("macos"):
            raise NotRun(f"{platform} runs only natively on such a Mac; {elsewhere}")
        can_emulate = platform == "linux/arm64"
        advice = f"{'set `emulate = true` to run it under qemu in Docker, ' if can_emulate else ''}{elsewhere}"
        try:
            engine = self.engine(name)
        except NotRun as failure:
            if name or platform == this_platform():
                raise
            raise NotRun(f"{failure}, and this machine is not {platform}; {advice}") from None
        if engine.platform != platform and not (can_emulate and self.config.emulate):
            raise NotRun(f"there is no {platform} machine for this cell; {advice}")
        return images.prepare(lock, engine, self.config.base, self.context)

    def prepare(self, lock: Lock, host: str) -> Runtime:
        """Build the environment where its cells will run."""
        environment = lock.environment
        if host in self.config.hosts:
            table = self.config.hosts[host]
            return ssh.prepare(lock, table.ssh, self.context) if table.ssh else self._in_docker(lock, table.docker)
        native = environment.platform == this_platform()
        if native and (environment.platform.startswith("macos") or not self._uses_docker(environment)):
            return venv.prepare(lock, self.context)
        return self._in_docker(lock, None)
