"""Install a lock into a folder, for any platform. Every backend runs, copies or sends this same folder."""

import os
import shutil
from pathlib import Path

from tfmatrix.environments import pythons, uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun

SITE = "site-packages"

# C++ headers are most of TensorFlow's files, and nothing reads them at run time.
_HEADER_FOLDERS = ("tensorflow/include", "tensorflow_core/include")


def install(lock: Lock, context: BuildContext) -> Path:
    """Return the folder that holds the lock's packages. They are installed unless the cache has them."""

    def build(folder: Path) -> None:
        if lock.base:  # links spare the time and the space of a second TensorFlow
            shutil.copytree(install(lock.base, context), folder / SITE, symlinks=True, copy_function=os.link)
        _install_packages(lock, folder, context)
        _remove_unneeded(folder / SITE)

    return context.cache.built("environments", lock.digest[:24], build) / SITE


def _install_packages(lock: Lock, folder: Path, context: BuildContext) -> None:
    environment = lock.environment
    python = pythons.native(environment.python_minor, context)
    lock_file = folder / "lock.txt"
    lock_file.write_text(lock.text)

    command: list[str | Path] = ["install", "--target", folder / SITE, "--python", python, "--no-deps"]
    command += ["--python-platform", uv.TARGETS[environment.platform]]
    with context.progress.doing(f"installing {environment}"):
        try:
            # A lock cannot hold a local path, so the user's own wheel is installed apart from it.
            if environment.source == "wheel" and environment.path and not lock.base:
                uv.pip([*command, "--refresh", "--compile-bytecode", environment.path], context)
            uv.pip([*command, "--compile-bytecode", "--require-hashes", "-r", lock_file], context)
        except uv.UvFailed as failure:
            raise NotRun(f"the environment could not be built: {failure.shortened()}") from None


def _remove_unneeded(site: Path) -> None:
    for headers in _HEADER_FOLDERS:
        shutil.rmtree(site / headers, ignore_errors=True)

    # These hold paths of this machine.
    shutil.rmtree(site / "bin", ignore_errors=True)
    for origin in site.glob("*.dist-info/direct_url.json"):
        origin.unlink()
