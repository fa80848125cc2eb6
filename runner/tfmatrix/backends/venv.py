"""The `venv` backend: the lock's packages and a fitting Python, on this machine."""

from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime, Workshop
from tfmatrix.environments import pythons
from tfmatrix.environments.install import install
from tfmatrix.environments.locks import Lock


def prepare(lock: Lock, shop: Workshop) -> Runtime:
    python = pythons.native(lock.environment.python, shop.cache, shop.progress)
    site = install(lock, shop.project, shop.cache, shop.progress)

    def launch(variables: dict[str, str]) -> PipeChannel:
        own = {"TFMATRIX_SITE": str(site), "TMPDIR": str(shop.cache.scratch)}
        return PipeChannel([str(python), *PYTHON_ARGUMENTS], {**variables, **own})

    return Runtime("venv", {}, launch)
