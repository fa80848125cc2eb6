"""Find out what is installed for a Python of the user's. Its packages are read, and never imported."""

import ast
import csv
import functools
import json
import os
import shutil
import subprocess
import sys
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path, PurePosixPath

from packaging.specifiers import InvalidSpecifier
from packaging.utils import canonicalize_name

from tfmatrix.checking.pins import Pins, specifier_for
from tfmatrix.errors import Problem

# It imports nothing, since a file in the current folder could stand in for any module.
_ASK_PYTHON = "import sys; print(); print(repr([list(sys.version_info[:2]), sys.base_prefix, sys.path]))"
_SECONDS_TO_ANSWER = 60
_PYTHON_NAMES = ("python", "python3")
_VARIABLES_OF_ACTIVE_ENVIRONMENT = ("VIRTUAL_ENV", "CONDA_PREFIX")
_MODULE_SUFFIXES = (".py", ".so")


@dataclass(frozen=True, kw_only=True)
class Installed(Pins):
    distributions: dict[str, metadata.Distribution]
    # The folders on its import path that hold no distribution, as from PYTHONPATH or `pip install -e`.
    source_folders: list[Path]

    def distributions_of(self, module: str) -> list[str]:
        parts = module.split(".")
        for count in range(1, len(parts) + 1):
            owners = self._owners.get(".".join(parts[:count]))
            if owners:
                return owners
        return super().distributions_of(module)

    @functools.cached_property
    def _owners(self) -> dict[str, list[str]]:
        owners: dict[str, list[str]] = {}
        for name in self.specifiers:
            for module in _outermost_modules(self.distributions[name]):
                owners.setdefault(module, []).append(name)
        return owners

    def own_code(self, top_module: str) -> Path | None:
        folders = list(self.source_folders)
        for name, distribution in self.distributions.items():
            if name in self.specifiers:
                continue
            if project := _edited_in(distribution):
                folders += [project, project / "src"]
            elif top_module in _outermost_modules(distribution):
                folders.append(Path(str(distribution.locate_file(""))))

        for folder in folders:
            if (folder / top_module / "__init__.py").is_file():
                return folder / top_module
            if (folder / f"{top_module}.py").is_file():
                return folder / f"{top_module}.py"
        return None


def active() -> Installed | None:
    """Read the environment in which the user would run the script. tfmatrix itself may be installed in another."""
    for variable in _VARIABLES_OF_ACTIVE_ENVIRONMENT:
        folder = os.environ.get(variable)
        python = python_in(Path(folder)) if folder else None
        if folder and python and not _is_hidden_by_path(python):
            return read(python, origin=_shown(Path(folder)))

    if util.find_spec("tensorflow"):  # as in a notebook, or for `.venv/bin/tfmatrix` with nothing activated
        return read(Path(sys.executable), origin=_shown(Path(sys.prefix)))

    for name in _PYTHON_NAMES:
        if found := shutil.which(name):
            try:
                return read(Path(found), origin=f"`{name}` on your PATH")
            except Problem:  # as with a shim of pyenv's that leads nowhere
                continue
    return None


def _is_hidden_by_path(python: Path) -> bool:
    """Tell whether an environment is on the PATH, but behind another Python, as conda's base often is."""
    is_on_path = str(python.parent) in os.get_exec_path()
    return is_on_path and shutil.which(python.name) != str(python)


def _shown(folder: Path) -> str:
    if folder.is_relative_to(Path.cwd()):
        return os.path.relpath(folder)
    return folder.name


def python_in(folder: Path) -> Path | None:
    for name in _PYTHON_NAMES:
        python = folder / "bin" / name
        if os.path.lexists(python):
            return python
    return None


def read(python: Path, origin: str) -> Installed:
    version, base_prefix, import_path = _ask(python, origin)

    distributions: dict[str, metadata.Distribution] = {}
    source_folders = []
    for folder in filter(None, import_path):
        found = list(metadata.distributions(path=[folder]))
        for distribution in found:
            if name := distribution.metadata["Name"]:
                distributions.setdefault(canonicalize_name(name), distribution)
        if not any(map(_is_installed_copy, found)) and not Path(folder).is_relative_to(base_prefix):
            source_folders.append(Path(folder))

    specifiers = {}
    for name, distribution in distributions.items():
        try:
            if _is_from_an_index(name, distribution):
                specifiers[name] = specifier_for(distribution.version)
        except InvalidSpecifier:  # a version that no index can have
            continue

    return Installed(
        origin=origin,
        specifiers=specifiers,
        python=".".join(map(str, version)),
        distributions=distributions,
        source_folders=source_folders,
    )


def _ask(python: Path, origin: str) -> tuple[list[int], str, list[str]]:
    try:
        answer = subprocess.run(
            [python, "-B", "-c", _ASK_PYTHON],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
            check=True,
        )
        version, base_prefix, import_path = ast.literal_eval(os.fsdecode(answer.stdout).splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, SyntaxError, IndexError):
        raise Problem(f"the Python of {origin} does not start; mend that, or name a version with --old") from None
    return version, base_prefix, import_path


def _is_installed_copy(distribution: metadata.Distribution) -> bool:
    """The other kind is the `.egg-info` that a build leaves among a project's source."""
    return distribution.read_text("SOURCES.txt") is None or distribution.read_text("installed-files.txt") is not None


def _is_from_an_index(name: str, distribution: metadata.Distribution) -> bool:
    if name.startswith(("tensorflow", "tf-nightly")):  # even a wheel that was built by hand stands for its release
        return True
    # A package of conda's records the folder that it was built in.
    is_from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    return is_from_conda or (distribution.read_text("direct_url.json") is None and _is_installed_copy(distribution))


def _edited_in(distribution: metadata.Distribution) -> Path | None:
    """Find the project's folder, for what `pip install -e` installed."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin.get("dir_info", {}).get("editable"):
        return None
    return Path(urllib.parse.unquote(urllib.parse.urlparse(origin["url"]).path))


def _outermost_modules(distribution: metadata.Distribution) -> set[str]:
    """List the modules that a distribution owns: `sklearn`, or `google.protobuf`, since many share `google`."""
    modules = set(_recorded_modules(distribution))
    if not modules:
        return set((distribution.read_text("top_level.txt") or "").split())

    outermost = set()
    for module in modules:
        if not any(module[:count] in modules for count in range(1, len(module))):
            outermost.add(".".join(module))
    return outermost


def _recorded_modules(distribution: metadata.Distribution) -> Iterator[tuple[str, ...]]:
    # `distribution.files` looks at each file on the disk, which takes seconds for TensorFlow.
    for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()):
        if not row or not row[0].endswith(_MODULE_SUFFIXES):
            continue
        *folders, file = PurePosixPath(row[0]).parts
        stem, _, _ = file.partition(".")
        if stem == "__init__":
            yield tuple(folders)
        else:
            yield (*folders, stem)
