"""Read a project's pins, from a requirements file or from the lock of uv, Poetry, PDM or Pipenv."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tfmatrix.checking.pins import Pins, exact_version, specifier_for
from tfmatrix.errors import Problem
from tfmatrix.plan import requirement_files, support
from tfmatrix.plan.reading import read_text, read_toml

_PIPFILE_LOCK = "Pipfile.lock"
_PYPROJECT = "pyproject.toml"
_TOML_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
# Where a project keeps its pins. The files that say the most come first.
_USUAL_FILES = (
    *_TOML_LOCKS,
    _PIPFILE_LOCK,
    "requirements.lock",
    "requirements.txt",
    "requirements*.txt",
    "requirements/*.txt",
    _PYPROJECT,
)

_MINOR_VERSION = re.compile(r"3\.\d+")
_PYTHONS = [f"3.{minor}" for minor in range(7, 20)]


def of_project(folders: Iterable[Path]) -> Pins | None:
    """Find the pins that are nearest to one of these folders. Those that name TensorFlow come before any others."""
    found = []
    for folder in folders:
        for path in _nearest_files(folder):
            pins = read(path)
            if pins.tensorflow is not None:
                return pins
            found.append(pins)
    return next((pins for pins in found if pins.specifiers), None)


def _nearest_files(start: Path) -> list[Path]:
    for folder in _up_to_project_root(start):
        paths: list[Path] = []
        for pattern in _USUAL_FILES:
            paths += sorted(filter(Path.is_file, folder.glob(pattern)))
        if paths:
            return list(dict.fromkeys(paths))
    return []


def _up_to_project_root(start: Path) -> Iterator[Path]:
    start = Path(os.path.abspath(start))
    for folder in [start, *start.parents]:
        if folder != start and folder == Path.home():
            return
        yield folder
        if (folder / ".git").exists():
            return


def read(path: Path) -> Pins:
    try:
        return _read(path)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Problem(f"the pins in {os.path.relpath(path)} cannot be read: {error}; mend it, or name --old") from None


def _read(path: Path) -> Pins:
    allowed_pythons = ""
    if path.name == _PIPFILE_LOCK:
        requirements = _of_pipfile_lock(json.loads(read_text(path)))
    elif path.name == _PYPROJECT:
        project = read_toml(path).get("project", {})
        requirements = list(map(Requirement, project.get("dependencies", [])))
        allowed_pythons = project.get("requires-python", "")
    elif _is_toml_lock(path):
        lock = read_toml(path)
        requirements = _of_toml_lock(lock)
        allowed_pythons = lock.get("requires-python", "")
    else:
        requirements = _of_requirements_file(path)

    # A marker may depend on the Python, and the Python depends on the version of TensorFlow.
    origin = os.path.relpath(path)
    for_any_python = Pins(origin=origin, specifiers=_specifiers(requirements, python=None))
    python = _python_for(for_any_python, path.parent, SpecifierSet(allowed_pythons))
    return Pins(origin=origin, specifiers=_specifiers(requirements, python), python=python)


def _is_toml_lock(path: Path) -> bool:
    return path.suffix == ".toml" or path.name.endswith(_TOML_LOCKS)


def _of_requirements_file(path: Path) -> list[Requirement]:
    file = requirement_files.read(path)
    return [line.requirement for line in (*file.lines, *file.constraints) if line.requirement]


def _of_toml_lock(lock: dict[str, Any]) -> list[Requirement]:
    requirements = []
    for package in lock.get("package") or lock.get("packages", []):
        if "version" not in package or not _is_from_an_index(package.get("source", {})):
            continue

        requirement = Requirement(f"{package['name']}{specifier_for(package['version'])}")
        requirement.marker = _marker_of(package)
        requirements.append(requirement)
    return requirements


def _is_from_an_index(source: dict[str, Any]) -> bool:
    if "type" in source:  # Poetry's way to write it, where an index other than the usual one is "legacy"
        return source["type"] == "legacy"
    return not source or "registry" in source


def _marker_of(package: dict[str, Any]) -> Marker | None:
    """A lock may have several versions of a package, each for some Pythons or systems."""
    markers = package.get("resolution-markers") or [package.get("marker") or package.get("markers")]
    texts = [f"({marker})" for marker in markers if isinstance(marker, str)]
    if not texts:
        return None
    return Marker(" or ".join(texts))


def _of_pipfile_lock(lock: dict[str, Any]) -> list[Requirement]:
    packages = lock.get("develop", {}) | lock.get("default", {})
    return [Requirement(name + package["version"]) for name, package in packages.items() if "version" in package]


def _specifiers(requirements: Iterable[Requirement], python: str | None) -> dict[str, SpecifierSet]:
    """Join what is asked of each distribution, on this system and with this Python."""
    marker_values = {"extra": ""}
    if python:
        marker_values.update(python_version=python, python_full_version=f"{python}.99")

    specifiers: dict[str, SpecifierSet] = {}
    for requirement in requirements:
        if requirement.url or (requirement.marker and not requirement.marker.evaluate(marker_values)):
            continue
        name = canonicalize_name(requirement.name)
        specifiers[name] = specifiers.get(name, SpecifierSet()) & requirement.specifier
    return specifiers


def _python_for(pins: Pins, folder: Path, allowed: SpecifierSet) -> str | None:
    """Take the Python that `.python-version` names, or else one that suits both this TensorFlow and the project."""
    candidates = []
    named = folder / ".python-version"
    if named.is_file():
        candidates += _MINOR_VERSION.findall(read_text(named))[:1]

    tensorflow = exact_version(pins.tensorflow or SpecifierSet())
    if tensorflow is None:
        return next(iter(candidates), None)

    candidates.append(support.default_python(tensorflow))
    for python in [*candidates, *reversed(_PYTHONS)]:
        is_allowed = allowed.contains(f"{python}.0") or allowed.contains(f"{python}.99")
        if is_allowed and support.runs_on_python(tensorflow, python):
            return python
    return None
