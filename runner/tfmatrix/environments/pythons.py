"""Find or fetch a Python of a given version. Fetched ones are conda-forge's, which has every version we need."""

import os
import platform
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.uv import without_addresses
from tfmatrix.errors import NotRun
from tfmatrix.worker.shared.machine import this_platform

_SUBDIRS = {
    "linux/amd64": "linux-64",
    "linux/arm64": "linux-aarch64",
    "macos/arm64": "osx-arm64",
    "macos/amd64": "osx-64",
}
_UNNEEDED = ("info", "include", "share", "man", "compiler_compat")
_PACKAGES = "packages.txt"


@dataclass(frozen=True)
class Fetched:
    folder: Path  # relocatable, with bin/python3
    build: str  # a digest of the packages that it was made from


def fits(have: str, wanted: str) -> bool:
    return f"{have}.".startswith(f"{wanted}.")


async def _download(version: str, target: str, folder: Path) -> None:
    import asyncio

    import rattler
    from rattler.package_streaming import download_and_extract

    system = {"__linux": "4.18", "__glibc": "2.28"} if target.startswith("linux") else {"__osx": "12.0"}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(number), rattler.BuildString("0"))
        for name, number in {"__unix": "0", **system}.items()
    ]
    records = await rattler.solve(
        [os.environ.get("TFMATRIX_CONDA_CHANNEL", "conda-forge")],
        [f"python {version}.* *_cp*"],
        gateway=rattler.Gateway(cache_dir=folder / "index"),
        platforms=[rattler.Subdir(_SUBDIRS[target]), rattler.Subdir("noarch")],
        virtual_packages=virtual,
    )
    # Packages are only unpacked. Installing would write this machine's path into them, and break macOS's signatures.
    client, parts = rattler.Client.default_client(), {folder / f"part-{i}": r for i, r in enumerate(records)}
    await asyncio.gather(*(download_and_extract(client, r.url, part, r.sha256) for part, r in parts.items()))
    for part in parts:
        for source in sorted(path for path in part.rglob("*") if path.is_symlink() or not path.is_dir()):
            place = source.relative_to(part)
            if place.parts[0] not in _UNNEEDED:
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                source.replace(folder / place)
    for leftover in (*parts, folder / "index"):
        shutil.rmtree(leftover, ignore_errors=True)
    (folder / _PACKAGES).write_text("".join(sorted(f"{record.file_name}\n" for record in records)))


def fetch(version: str, target: str, context: BuildContext) -> Fetched:
    def build(folder: Path) -> None:
        import asyncio  # slow to import, and seldom needed

        with context.progress.doing(f"fetching Python {version} for {target}"):
            try:
                asyncio.run(_download(version, target, folder))
            except Exception as error:  # rattler's errors share no base class
                raise NotRun(
                    f"Python {version} for {target} could not be fetched: {without_addresses(str(error))[:300]}"
                ) from None

    folder = context.cache.built("pythons", f"{version}-{_SUBDIRS[target]}", build)
    return Fetched(folder, digests.of_file(folder / _PACKAGES)[:16])


def native(version: str, context: BuildContext) -> Path:
    """An interpreter for this machine: the one that runs tfmatrix if it fits."""
    if fits(platform.python_version(), version) and not sysconfig.get_config_var("Py_GIL_DISABLED"):
        return Path(sys.executable).resolve()
    return fetch(version, this_platform(), context).folder / "bin/python3"
