"""Install a lock into a folder, for any platform. Every backend runs, copies or sends this same folder."""

import shutil
from pathlib import Path

from tfmatrix.environments import pythons, uv
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.progress import Progress
from tfmatrix.store.cache import Cache

SITE = "site-packages"


def install(lock: Lock, project: Path, cache: Cache, progress: Progress) -> Path:
    environment = lock.environment

    def build(folder: Path) -> None:
        python, site = pythons.native(environment.python_minor, cache, progress), folder / SITE
        (folder / "lock.txt").write_text(lock.text)
        common: list[str | Path] = ["install", "--target", site, "--python", python, "--no-deps"]
        common += ["--python-platform", uv.TARGETS[environment.platform]]
        with progress.doing(f"installing {environment}"):
            try:
                if environment.source == "wheel" and environment.path:
                    uv.pip([*common, "--refresh", "--compile-bytecode", environment.path], project)
                uv.pip([*common, "--compile-bytecode", "--require-hashes", "-r", folder / "lock.txt"], project)
            except uv.UvFailed as error:
                raise NotRun(f"the environment could not be built: {str(error)[:600]}") from None
        # C++ headers are most of TensorFlow's files, and nothing reads them at run time. The rest name this machine.
        for unneeded in ("tensorflow/include", "tensorflow_core/include", "bin"):
            shutil.rmtree(site / unneeded, ignore_errors=True)
        for origin in site.glob("*.dist-info/direct_url.json"):
            origin.unlink()

    return cache.built("environments", lock.digest[:24], build) / SITE
