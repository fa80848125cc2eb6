"""Turn the values of --old and --new, or their defaults, into the environments that they stand for."""

import dataclasses
import os
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import ValidationError

from tfmatrix.backends import table as backends
from tfmatrix.checking import installed, pin_files
from tfmatrix.checking.pins import Pins, exact_version
from tfmatrix.environments import releases, requirements
from tfmatrix.environments.context import BuildContext
from tfmatrix.errors import NotRun, Problem, nearest
from tfmatrix.plan import axes, support
from tfmatrix.plan.axes import HOST, KERAS, LEGACY, LOCAL, PLATFORM, PYTHON, TENSORFLOW
from tfmatrix.plan.matching import parse_selector
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.plan.schema import Host
from tfmatrix.plan.values import NIGHTLY, version_or
from tfmatrix.plan.versions import release

_FIRST_WITH_KERAS_3 = (2, 16)
_SSH_PREFIX = "ssh://"
_OPERATORS_THAT_CAP = ("==", "===", "~=", "<", "<=")


@dataclass(frozen=True, kw_only=True)
class Side:
    version: str  # of TensorFlow
    python: str
    pins: Pins | None = None  # None for a release with whatever goes with it today
    values: dict[str, Any] = field(default_factory=dict)  # of the other axes
    hosts: dict[str, dict[str, Any]] = field(default_factory=dict)  # the [hosts.*] table that it needs
    change: str = ""  # what sets it apart from its version, as in "with onednn=false"

    @property
    def name(self) -> str:
        return f"{self.version} {self.change}".strip()

    @property
    def origin(self) -> str:
        return self.pins.origin if self.pins else ""

    @property
    def description(self) -> str:
        return f"{self.name} ({self.origin})" if self.origin else self.name

    @property
    def has_keras_3(self) -> bool:
        return release(self.version) >= _FIRST_WITH_KERAS_3 and self.values.get(KERAS.name) != LEGACY

    def with_legacy_keras(self) -> "Side":
        change = f"{self.change} and legacy Keras" if self.change else "with legacy Keras"
        return dataclasses.replace(self, values={**self.values, KERAS.name: LEGACY}, change=change)

    def preferring_legacy_keras(self) -> "Side":
        """Take legacy Keras in the place of Keras 3, unless a flag has named this side's Keras."""
        if self.has_keras_3 and KERAS.name not in self.values:
            return self.with_legacy_keras()
        return self


class SideFinder:
    """`folders` are where to look for the project's pins, and `hosts` are the tables of the user's own matrix."""

    def __init__(self, folders: list[Path], hosts: dict[str, Any], platform: str, context: BuildContext) -> None:
        self.active = installed.active()
        self.notes: list[str] = []
        self._folders = folders
        self._hosts = hosts
        self._platform = platform
        self._context = context
        self.project = self._project_pins()

    def _project_pins(self) -> Pins | None:
        try:
            return pin_files.of_project(self._folders)
        except Problem as problem:  # they may not be needed
            self.notes.append(f"The project's pins were not used: {problem}")
            return None

    def both(self, old_text: str | None, new_texts: Sequence[str]) -> tuple[Side | None, list[Side]]:
        """Find the old side, if there is one, and the new sides."""
        if old_text is None:
            old = self._present()
        elif _is_change(old_text):
            old = self._changed(self._present() or self._newest(None), old_text, "--old")
        else:
            old = self._named(old_text, "--old", old=None)

        if old is None and any(map(_is_change, new_texts)):  # a change needs something to start from
            old = self._newest(None)
        if not new_texts:
            return old, [self._newest(old)]
        return old, [self._new(text, old) for text in new_texts]

    def suppliers(self, old: Side | None) -> list[Pins]:
        """List where the code's other packages may come from, the best first."""
        found = [old.pins if old else None, self.project]
        if self.active and self.active.tensorflow is not None:
            found.append(self.active)
        return [pins for pins in found if pins]

    def _new(self, text: str, old: Side | None) -> Side:
        if old and _is_change(text):
            return self._changed(old, text, "--new")
        return self._named(text, "--new", old)

    def _newest(self, old: Side | None) -> Side:
        """Find what an upgrade of the old side would install."""
        version = self._newest_of(SpecifierSet(), _package_of(old.pins if old else None))
        return self._release(version, old)

    def _present(self) -> Side | None:
        """Find what the user has now."""
        if self.active and self.active.tensorflow is not None:
            return self._pinned(self.active, old=None)

        wanted = self.project.tensorflow if self.project else None
        if self.project and wanted and any(part.operator in _OPERATORS_THAT_CAP for part in wanted):
            return self._pinned(self.project, old=None)
        return None

    def _named(self, text: str, flag: str, old: Side | None) -> Side:
        path = Path(text).expanduser()
        version = _as_version(text)
        if version and not path.is_file():
            if version != NIGHTLY and version.count(".") == 1:
                version = self._newest_of(SpecifierSet(requirements.pin(version)), requirements.FULL)
            return self._release(version, old)

        pins = _pins_at(path, flag)
        if pins.tensorflow is None:
            raise Problem(f"{flag} {text} has no TensorFlow; name one that has, or a version such as 2.15.1")
        return self._pinned(pins, old)

    def _release(self, version: str, old: Side | None) -> Side:
        """A release keeps the old side's Python, settings and machine, as an upgrade in place would."""
        if old is None:
            return Side(version=version, python=support.default_python(version))

        python = old.python if support.runs_on_python(version, old.python) else support.default_python(version)
        side = Side(version=version, python=python, values=_without_keras(old.values), hosts=old.hosts)
        if old.values.get(KERAS.name) == LEGACY:
            return side.preferring_legacy_keras()
        return side

    def _pinned(self, pins: Pins, old: Side | None) -> Side:
        assert pins.tensorflow is not None
        version = exact_version(pins.tensorflow) or self._newest_of(pins.tensorflow, _package_of(pins))
        side = self._release(_as_release(version, pins), old)
        return dataclasses.replace(side, pins=pins, python=pins.python or side.python)

    def _newest_of(self, wanted: SpecifierSet, package: str) -> str:
        try:
            found = releases.newest(package, wanted, self._platform, self._context)
            if found is None:
                raise Problem(f"the index has no release of {package}{wanted} for {self._platform}")
        except Problem as problem:
            found = releases.newest_locked(wanted, self._context)
            if found is None:
                raise
            self.notes.append(f"{found} is the newest release at hand, and there may be a later one: {problem}")
        return found

    def _changed(self, side: Side, text: str, flag: str) -> Side:
        name, _, written = (part.strip() for part in text.partition("="))
        if name not in axes.AXES:
            raise Problem(f"{flag} {text}: the axis {name} is unknown; {nearest(name, axes.AXES)}")
        if name == TENSORFLOW.name:
            return self._named(written, flag, side)
        if name == HOST.name:
            return self._on_host(side, written, flag)

        (value,) = parse_selector([text], flag)[name]
        changed = dataclasses.replace(side, change=f"with {name}={written}")
        if name == PYTHON.name:
            return dataclasses.replace(changed, python=value)
        return dataclasses.replace(changed, values={**side.values, name: value})

    def _on_host(self, side: Side, written: str, flag: str) -> Side:
        values = {name: value for name, value in side.values.items() if name not in (HOST.name, PLATFORM.name)}
        if written == LOCAL:
            return dataclasses.replace(side, values=values, hosts={}, change="on this machine")

        name = written
        host = self._hosts.get(written)
        if host is None:
            name = urllib.parse.urlsplit(written).hostname or ""
            if not name or not written.startswith(_SSH_PREFIX):
                raise Problem(f"{flag} host={written}: write host=ssh://USER@MACHINE, or name a host of matrix.toml")
            host = {backends.SSH.host_key: written, PLATFORM.name: self._platform_at(written, flag)}

        values[HOST.name] = name
        values[PLATFORM.name] = _checked_host(host, name).platform_beside(self._platform)
        return dataclasses.replace(side, values=values, hosts={name: host}, change=f"on {name}")

    def _platform_at(self, address: str, flag: str) -> str:
        try:
            return backends.SSH.open(self._context).check_host(Host.model_validate({backends.SSH.host_key: address}))
        except NotRun as reason:
            raise Problem(f"{flag} host={address}: {reason}") from None


def _checked_host(table: dict[str, Any], name: str) -> Host:
    try:
        return Host.model_validate(table)
    except ValidationError as error:
        raise Problem(f"hosts.{name}: {explain_invalid(error)}") from None


def _is_change(text: str) -> bool:
    """Tell whether a flag's value is AXIS=VALUE, and so only a change to another side."""
    return "=" in text and not os.path.exists(text)


def _package_of(pins: Pins | None) -> str:
    """Name the package to look for releases in. Those of the CPU wheel can lag."""
    if pins and requirements.CPU_ONLY in pins.specifiers and requirements.FULL not in pins.specifiers:
        return requirements.CPU_ONLY
    return requirements.FULL


def _as_version(text: str) -> str | None:
    try:
        return version_or(NIGHTLY)(text)
    except ValueError:
        return None


def _as_release(version: str, pins: Pins) -> str:
    """Write a pinned version as its release is called, since `tensorflow==2.15` pins 2.15.0."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        raise Problem(f"{pins.origin} has TensorFlow {version}, which is no version that an index has") from None

    if len(parsed.release) < 3 and str(parsed) == parsed.base_version:
        return f"{parsed.major}.{parsed.minor}.0"
    return parsed.public


def _without_keras(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name != KERAS.name}


def _pins_at(path: Path, flag: str) -> Pins:
    if path.is_file() and path.name.startswith("python") and os.access(path, os.X_OK):
        return installed.read(path.absolute(), origin=str(path))
    if path.is_file():
        return pin_files.read(path)

    python = installed.python_in(path)
    if python:
        return installed.read(python.absolute(), origin=str(path))
    if path.is_dir():
        raise Problem(f"{flag} {path} is no virtual environment, since it has no bin/python")
    raise Problem(
        f"{flag} {path} is no version and no file; give one such as 2.15.1, nightly, a requirements file, uv.lock, "
        "a virtual environment's folder, or AXIS=VALUE"
    )
