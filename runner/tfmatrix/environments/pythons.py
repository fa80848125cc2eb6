"""Find or fetch a Python of a given version. Fetched ones are conda-forge's, which has every version we need."""

import os
import platform
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix import digests
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.uv import without_addresses
from tfmatrix.errors import NotRun
from tfmatrix.worker.shared.machine import this_platform

if TYPE_CHECKING:  # rattler and asyncio are slow to import, and seldom needed
    import rattler

_CONDA_PLATFORMS = {
    "linux/amd64": "linux-64",
    "linux/arm64": "linux-aarch64",
    "macos/arm64": "osx-arm64",
    "macos/amd64": "osx-64",
}
# The oldest systems on which a fetched Python must run, as conda's virtual packages.
_OLDEST_LINUX = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
_OLDEST_MACOS = {"__unix": "0", "__osx": "12.0"}

_UNNEEDED_FOLDERS = ("info", "include", "share", "man", "compiler_compat")
_PACKAGE_LIST = "packages.txt"
_LONGEST_ERROR = 300


@dataclass(frozen=True)
class Fetched:
    folder: Path  # relocatable, with bin/python3
    build: str  # a digest of the packages that it was made from


def fits(have: str, wanted: str) -> bool:
    """Tell whether a version is the wanted one, in as many numbers as that has: 3.11.2 fits 3.11, and not 3.1."""
    return have == wanted or have.startswith(f"{wanted}.")


def native(version: str, context: BuildContext) -> Path:
    """Return an interpreter for this machine. It is the one that runs tfmatrix, if that fits."""
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    if fits(platform.python_version(), version) and not is_free_threaded:
        return Path(sys.executable).resolve()
    return fetch(version, this_platform(), context).folder / "bin/python3"


def fetch(version: str, target: str, context: BuildContext) -> Fetched:
    """Return a Python for the platform `target`. It is downloaded unless the cache has it."""

    def build(folder: Path) -> None:
        import asyncio

        with context.progress.doing(f"fetching Python {version} for {target}"):
            try:
                asyncio.run(_download(version, target, folder))
            except Exception as error:  # rattler's errors share no base class
                reason = without_addresses(str(error))[:_LONGEST_ERROR]
                raise NotRun(f"Python {version} for {target} could not be fetched: {reason}") from None

    folder = context.cache.built("pythons", f"{version}-{_CONDA_PLATFORMS[target]}", build)
    return Fetched(folder, build=digests.of_file(folder / _PACKAGE_LIST)[:16])


async def _download(version: str, target: str, folder: Path) -> None:
    """Unpack the packages into one folder.

    They are not installed, which would write this machine's path into them and break macOS's signatures.
    """
    import asyncio

    import rattler
    from rattler.package_streaming import download_and_extract

    index_cache = folder / "index"
    records = await _solve(version, target, index_cache)

    client = rattler.Client.default_client()
    parts = []
    downloads = []
    for number, record in enumerate(records):
        part = folder / f"part-{number}"
        parts.append(part)
        downloads.append(download_and_extract(client, record.url, part, record.sha256))
    await asyncio.gather(*downloads)

    for part in parts:
        _move_needed_files(part, folder)
    for leftover in (*parts, index_cache):
        shutil.rmtree(leftover, ignore_errors=True)

    lines = sorted(f"{record.file_name}\n" for record in records)
    (folder / _PACKAGE_LIST).write_text("".join(lines))


async def _solve(version: str, target: str, index_cache: Path) -> "list[rattler.RepoDataRecord]":
    """Choose the packages of CPython and of all that it needs."""
    import rattler

    system = _OLDEST_LINUX if target.startswith("linux") else _OLDEST_MACOS
    virtual_packages = []
    for name, oldest in system.items():
        virtual_packages.append(
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(oldest), rattler.BuildString("0"))
        )

    return await rattler.solve(
        [os.environ.get("TFMATRIX_CONDA_CHANNEL", "conda-forge")],
        [f"python {version}.* *_cp*"],
        gateway=rattler.Gateway(cache_dir=index_cache),
        platforms=[rattler.Subdir(_CONDA_PLATFORMS[target]), rattler.Subdir("noarch")],
        virtual_packages=virtual_packages,
    )


def _move_needed_files(part: Path, folder: Path) -> None:
    """Move an unpacked package's files and links to the same places under `folder`."""
    sources = sorted(path for path in part.rglob("*") if path.is_symlink() or not path.is_dir())
    for source in sources:
        place = source.relative_to(part)
        if place.parts[0] in _UNNEEDED_FOLDERS:
            continue
        destination = folder / place
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.replace(destination)
