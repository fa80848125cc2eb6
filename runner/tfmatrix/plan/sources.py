"""Work out what a `tensorflow` table stands for: a release, a wheel or a file of requirements."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import digests
from tfmatrix.errors import Problem
from tfmatrix.plan.cells import FROM_INDEX, FROM_REQUIREMENTS, FROM_WHEEL
from tfmatrix.plan.reading import read_text
from tfmatrix.plan.schema import TensorFlowTable

_TENSORFLOW_PIN = re.compile(
    r"""
    ^\s*
    (?: tensorflow (?: [-_] (?: cpu | gpu | macos | cpu[-_]aws ) )?
      | tf[-_]nightly\S*?
    )
    (?: \[.*\] )?  # extras
    \s* ===? \s*
    (?P<version> \d[\w.]* )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_CPYTHON_3_TAG = re.compile(r"cp3(?P<minor>\d+)")
_DIGEST_LENGTH_IN_NAME = 8


@dataclass(frozen=True)
class Source:
    """Where a cell's TensorFlow comes from."""

    kind: str
    name: str  # the cell's value of the axis `tensorflow`
    version: str
    python: str | None = None  # the Python that a wheel was built for
    content: str = ""  # the digest of the file
    path: Path | None = None


def source_of(table: TensorFlowTable, folder: Path) -> Source:
    if table.version:
        return Source(kind=FROM_INDEX, name=table.version, version=table.version)
    if table.wheel:
        return _wheel(table.wheel, folder)
    return _requirements(str(table.requirements), folder)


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
        name=f"{version}+wheel.{content[:_DIGEST_LENGTH_IN_NAME]}",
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


def _requirements(written: str, folder: Path) -> Source:
    path = _existing_file(written, folder, key="requirements")
    text = read_text(path)
    pin = _TENSORFLOW_PIN.search(text)
    if not pin:
        raise Problem(f"tensorflow.requirements: {written} has no line such as tensorflow==2.15.1; add the pin")

    if path.resolve().is_relative_to(folder.resolve()):
        name = path.resolve().relative_to(folder.resolve()).as_posix()
    else:
        name = path.name
    content = digests.of_bytes(text.encode())
    return Source(kind=FROM_REQUIREMENTS, name=name, version=pin["version"], content=content, path=path)
