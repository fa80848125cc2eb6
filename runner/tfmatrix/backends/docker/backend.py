"""Run workers in containers, on this machine's Docker engine or on a host's."""

import threading
from collections.abc import Iterator

from tfmatrix import disk
from tfmatrix.backends.backend import Backend, Finding
from tfmatrix.backends.docker import bases, containers, images
from tfmatrix.backends.docker.engine import Engine, failing_as
from tfmatrix.backends.runtime import Runtime
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.cells import Environment
from tfmatrix.plan.schema import Config, Host
from tfmatrix.worker.shared.machine import this_platform

_RUN_ELSEWHERE = "give the cell a `host`, or use `tfmatrix workflow`"


def _advice_for(platform: str) -> str:
    """Say how to run a cell of a platform that no engine has."""
    if platform == bases.EMULATED_PLATFORM:
        return f"set `emulate = true` to run it under qemu in Docker, {_RUN_ELSEWHERE}"
    return _RUN_ELSEWHERE


def _count_and_size(sizes: dict[str, int]) -> str:
    return f"{len(sizes)} images of tfmatrix, {disk.size_words(sum(sizes.values()))}"


class DockerBackend(Backend):
    def __init__(self, context: BuildContext) -> None:
        self._context = context
        # Both are by an engine's address or context, which is None for this machine's own.
        self._engines: dict[str | None, Engine] = {}
        self._connecting: dict[str | None, threading.Lock] = {}

    def prepare(self, lock: Lock, host: Host | None, config: Config) -> Runtime:
        platform = lock.environment.platform
        if platform.startswith("macos"):
            raise NotRun(f"{platform} runs only natively on such a Mac; {_RUN_ELSEWHERE}")

        engine = self._engine_for(platform, host)
        may_emulate = config.emulate and platform == bases.EMULATED_PLATFORM
        if engine.platform != platform and not may_emulate:
            raise NotRun(f"there is no {platform} machine for this cell; {_advice_for(platform)}")
        return images.prepare(lock, engine, config.base, self._context)

    def require_engine_and_base(self, environment: Environment, config: Config) -> None:
        """Raise NotRun unless this machine's engine has the environment's platform, and a base image can be had."""
        engine = self._engine(None)
        if engine.platform != environment.platform:
            raise NotRun(f"the Docker engine runs {engine.platform}")
        bases.find(engine, environment, config.base, self._context)

    def check(self) -> Iterator[Finding]:
        try:
            engine = Engine()
        except NotRun as reason:
            yield Finding("Docker", f"{reason}; runs will use virtual environments")
            return
        sizes = images.own_images(engine)
        yield Finding("Docker", f"engine {engine.version}, {engine.platform}; {_count_and_size(sizes)}")

        base = bases.local_name(engine.platform)
        if engine.image(base) is None:
            base = "the official slim Python image, pulled on first use; with no registry, run `make base-image`"
        yield Finding("base image", base)

        if engine.platform != bases.EMULATED_PLATFORM:
            if engine.image(bases.local_name(bases.EMULATED_PLATFORM)):
                yield Finding("emulation", "ready")
            else:
                yield Finding("emulation", "needs `make base-image`")

    def check_host(self, host: Host) -> str:
        return Engine(host.docker).platform

    def clean(self, remove: bool) -> Iterator[str]:
        try:
            engine = Engine()
        except NotRun:
            return
        sizes = images.own_images(engine)
        yield f"Docker holds {_count_and_size(sizes)}."
        if not remove:
            return

        containers.remove_leftovers(engine, self._context.cache)
        for tag in sizes:
            try:
                with failing_as(f"Kept {tag}"):
                    engine.api.remove_image(tag)
            except NotRun as reason:
                yield str(reason)
            else:
                yield f"Removed {tag}."

    def _engine_for(self, platform: str, host: Host | None) -> Engine:
        if host is not None:
            return self._engine(host.docker)
        try:
            return self._engine(None)
        except NotRun as failure:
            if platform == this_platform():
                raise
            raise NotRun(f"{failure}, and this machine is not {platform}; {_advice_for(platform)}") from None

    def _engine(self, name: str | None) -> Engine:
        """Connect on first use. Each engine has a lock of its own, so that a slow one holds up no other."""
        with self._connecting.setdefault(name, threading.Lock()):
            if name not in self._engines:
                engine = Engine(name)
                with failing_as("the Docker engine failed"):
                    containers.remove_leftovers(engine, self._context.cache)
                self._engines[name] = engine
            return self._engines[name]
