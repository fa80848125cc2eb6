"""Work out what a `tensorflow` table stands for: a release, a wheel or a file of requirements."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix import digests
from tfmatrix.errors import Problem
from tfmatrix.plan import support
from tfmatrix.plan.cells import FROM_INDEX, FROM_REQUIREMENTS, FROM_WHEEL
from tfmatrix.plan.schema import TensorFlowTable

if TYPE_CHECKING:
    from tfmatrix.plan.requirement_files import Line, RequirementFile

# The normalised names of the packages that hold TensorFlow itself.
TENSORFLOW_PACKAGE = re.compile(r"tensorflow(-(cpu|gpu|macos|cpu-aws))?|tf-nightly(-(cpu|gpu|macos|cpu-aws))?")
_EXACT_VERSION = re.compile(r"===?(?P<version>\d[\w.]*\w)(\.\*|\+\w+)?")
_PYTHONS_NEWEST_FIRST = [f"3.{minor}" for minor in range(19, 6, -1)]
_CPYTHON_3_TAG = re.compile(r"cp3(?P<minor>\d+)")
WHEEL_MARK = "+wheel."  # in the name of a wheel's TensorFlow, before the start of its digest
_DIGEST_LENGTH_IN_NAME = 8


@dataclass(frozen=True)
class Source:
    """Where a cell's TensorFlow comes from."""

    kind: str
    name: str  # the cell's value of the axis `tensorflow`
    version: str
    python: str | None = None  # the Python that a wheel was built for, or that the markers of requirements ask for
    content: str = ""  # the digest of the file
    path: Path | None = None


def source_of(table: TensorFlowTable, folder: Path, platform: str = "linux/amd64", python: str | None = None) -> Source:
    """`platform` and `python` are the cell's. They choose between the lines of requirements that have markers."""
    if table.version:
        return Source(kind=FROM_INDEX, name=table.version, version=table.version)
    if table.wheel:
        return _wheel(table.wheel, folder)
    return _requirements(str(table.requirements), folder, platform, python)


def _existing_file(written: str, folder: Path, *, key: str) -> Path:
    path = folder / Path(written).expanduser()
    if not path.is_file():
        raise Problem(f"tensorflow.{key}: {written} does not exist; paths are relative to the matrix file")
    return path


def _wheel(written: str, folder: Path) -> Source:
    from packaging.utils import InvalidWheelFilename, parse_wheel_filename  # slow to import, and seldom needed
    from packaging.version import InvalidVersion

    path = _existing_file(written, folder, key="wheel")
    try:
        _, _, _, tags = parse_wheel_filename(path.name)
    except (InvalidWheelFilename, InvalidVersion):
        raise Problem(
            f"tensorflow.wheel: {path.name} is not named like a wheel; keep the name that the build gave"
        ) from None

    # The version goes into the cell's id, so it is taken as it is written, and not in its normal form.
    version = path.name.split("-")[1]
    content = _wheel_digest(path, path.stat().st_mtime_ns)
    return Source(
        kind=FROM_WHEEL,
        name=f"{version}{WHEEL_MARK}{content[:_DIGEST_LENGTH_IN_NAME]}",
        version=version,
        python=_only_python({tag.interpreter for tag in tags}),
        content=content,
        path=path,
    )


@functools.cache
def _wheel_digest(path: Path, changed_at: int) -> str:
    """Hash a wheel once, though many cells name it. `changed_at` makes a rebuilt wheel count as another."""
    return digests.of_file(path)


def _only_python(interpreters: set[str]) -> str | None:
    """Name the Python that a wheel's tags ask for, if they ask for exactly one."""
    if len(interpreters) != 1:
        return None
    tag = _CPYTHON_3_TAG.fullmatch(next(iter(interpreters)))
    if not tag:
        return None
    return f"3.{tag['minor']}"


def _tensorflow_pins(file: "RequirementFile") -> list[tuple["Line", str]]:
    """List the lines that pin TensorFlow, each with its version."""
    from packaging.utils import canonicalize_name

    found = []
    for line in (*file.lines, *file.constraints):
        requirement = line.requirement
        if requirement and TENSORFLOW_PACKAGE.fullmatch(canonicalize_name(requirement.name)):
            pin = _EXACT_VERSION.fullmatch(str(requirement.specifier))
            if pin:
                found.append((line, pin["version"]))
    return found


def _version_and_python(pins: list[tuple["Line", str]], platform: str, python: str | None) -> tuple[str, str | None]:
    """Take the first pin whose marker holds. Where none does, the cell's lock will say that it has no TensorFlow."""
    for line, version in pins:
        candidates = [support.default_python(version), *_PYTHONS_NEWEST_FIRST]
        fitting = [candidate for candidate in candidates if support.runs_on_python(version, candidate)]
        for candidate in [python] if python else fitting:
            if line.applies(platform, ".".join(candidate.split(".")[:2])):
                return version, candidate

    _, first_version = pins[0]
    return first_version, python


def _requirements(written: str, folder: Path, platform: str, python: str | None) -> Source:
    from tfmatrix.plan import requirement_files  # slow to import, and seldom needed

    path = _existing_file(written, folder, key="requirements")
    file = requirement_files.read(path)
    pins = _tensorflow_pins(file)
    if not pins:
        raise Problem(
            f"tensorflow.requirements: {written} has no line such as tensorflow==2.15.1; "
            "add the pin, or write the file with `pip list --format=freeze`"
        )
    version, python = _version_and_python(pins, platform, python)

    if path.resolve().is_relative_to(folder.resolve()):
        name = path.resolve().relative_to(folder.resolve()).as_posix()
    else:
        name = path.name
    content = digests.of_bytes(file.text.encode())
    return Source(kind=FROM_REQUIREMENTS, name=name, version=version, python=python, content=content, path=path)
