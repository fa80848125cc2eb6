"""Install a lock into a folder, for any platform. Every backend runs, copies or sends this same folder."""

import shutil
from pathlib import Path

from tfmatrix.environments import pythons, uv
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun

SITE = "site-packages"


def install(lock: Lock, context: BuildContext) -> Path:
    environment = lock.environment

    def build(folder: Path) -> None:
        python, site = pythons.native(environment.python_minor, context), folder / SITE
        (folder / "lock.txt").write_text(lock.text)
        common: list[str | Path] = ["install", "--target", site, "--python", python, "--no-deps"]
        common += ["--python-platform", uv.TARGETS[environment.platform]]
        with context.progress.doing(f"installing {environment}"):
            try:
                if environment.source == "wheel" and environment.path:
                    uv.pip([*common, "--refresh", "--compile-bytecode", environment.path], context)
                uv.pip([*common, "--compile-bytecode", "--require-hashes", "-r", folder / "lock.txt"], context)
            except uv.UvFailed as error:
                raise NotRun(f"the environment could not be built: {str(error)[:600]}") from None
        # C++ headers are most of TensorFlow's files, and nothing reads them at run time. The rest name this machine.
        for unneeded in ("tensorflow/include", "tensorflow_core/include", "bin"):
            shutil.rmtree(site / unneeded, ignore_errors=True)
        for origin in site.glob("*.dist-info/direct_url.json"):
            origin.unlink()

    return context.cache.built("environments", lock.digest[:24], build) / SITE
