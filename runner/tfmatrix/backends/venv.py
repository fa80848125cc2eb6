"""The `venv` backend: the lock's packages and a fitting Python, on this machine."""

from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import install
from tfmatrix.environments.locks import Lock


def prepare(lock: Lock, context: BuildContext) -> Runtime:
    python = pythons.native(lock.environment.python, context)
    site = install(lock, context)

    def launch(variables: dict[str, str]) -> PipeChannel:
        own = {"TFMATRIX_SITE": str(site), "TMPDIR": str(context.cache.scratch)}
        return PipeChannel([str(python), *PYTHON_ARGUMENTS], {**variables, **own})

    return Runtime("venv", {}, launch)
