"""Run workers on this machine, with the lock's packages and a fitting Python."""

from tfmatrix.backends.backend import Backend
from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import install
from tfmatrix.environments.locks import Lock
from tfmatrix.plan.schema import Config, Host


class VenvBackend(Backend):
    """It needs no other program and keeps everything in the cache, so it has nothing to check or clean."""

    def __init__(self, context: BuildContext) -> None:
        self._context = context

    def prepare(self, lock: Lock, host: Host | None, config: Config) -> Runtime:
        python = pythons.native(lock.environment.python, self._context)
        site = install(lock, self._context)
        own_variables = {"TFMATRIX_SITE": str(site), "TMPDIR": str(self._context.cache.scratch)}

        def launch(variables: dict[str, str]) -> PipeChannel:
            return PipeChannel([str(python), *PYTHON_ARGUMENTS], env=variables | own_variables)

        return Runtime(identity={}, launch=launch)
