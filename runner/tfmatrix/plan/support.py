"""Say why a cell or a mode cannot exist, from what each release of TensorFlow has."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.plan import keras_backends, kinds
from tfmatrix.plan.axes import AXES, DEFAULT, LEGACY
from tfmatrix.plan.cases import Case
from tfmatrix.plan.cells import FROM_WHEEL, Cell, Environment
from tfmatrix.plan.modes import MODES, is_converted
from tfmatrix.plan.versions import NEWEST, Release, release

_OLDEST_TENSORFLOW = (1, 15)
_FIRST_WITH_KERAS_3 = (2, 16)
_KERAS_3 = (3, 0)
_NO_LIMIT = 99  # for a release whose newest Python is not known yet


@dataclass(frozen=True, kw_only=True)
class _Pythons:
    """The minor numbers of the Python 3 releases that TensorFlow has wheels for, and of the one that we pick."""

    since: Release
    oldest: int
    newest: int
    default: int

    def include(self, python: Release) -> bool:
        return (3, self.oldest) <= python <= (3, self.newest)

    def __str__(self) -> str:
        if self.newest == _NO_LIMIT:
            return f"3.{self.oldest} or later"
        if self.newest == self.oldest:
            return f"3.{self.oldest}"
        return f"3.{self.oldest} to 3.{self.newest}"


# The newest release comes first. No entry goes below Python 3.7, which the worker needs.
_PYTHONS = (
    _Pythons(since=(2, 22), oldest=10, newest=_NO_LIMIT, default=11),
    _Pythons(since=(2, 21), oldest=10, newest=13, default=11),
    _Pythons(since=(2, 20), oldest=9, newest=13, default=11),
    _Pythons(since=(2, 16), oldest=9, newest=12, default=11),
    _Pythons(since=(2, 14), oldest=9, newest=11, default=11),
    _Pythons(since=(2, 12), oldest=8, newest=11, default=11),
    _Pythons(since=(2, 8), oldest=7, newest=10, default=9),
    _Pythons(since=(2, 5), oldest=7, newest=9, default=9),
    _Pythons(since=(2, 2), oldest=7, newest=8, default=7),
    _Pythons(since=(0, 0), oldest=7, newest=7, default=7),
)

# The platforms that only some releases have wheels for.
_FIRST_WHEEL = {"linux/arm64": (2, 10), "macos/arm64": (2, 5)}
_LAST_WHEEL = {"macos/amd64": (2, 16)}


def _pythons_of(version: str) -> _Pythons:
    tensorflow = release(version)
    return next(pythons for pythons in _PYTHONS if tensorflow >= pythons.since)


def default_python(version: str) -> str:
    return f"3.{_pythons_of(version).default}"


def runs_on_python(version: str, python: str) -> bool:
    return _pythons_of(version).include(release(python))


def why_no_environment(environment: Environment) -> str | None:
    if release(environment.version) < _OLDEST_TENSORFLOW:
        return "tfmatrix needs TensorFlow 1.15 or later"
    if environment.backend.packages and not _has_keras_3(environment):
        return f"only Keras 3, which came with TensorFlow 2.16, runs on {environment.backend.title}"
    if environment.source == FROM_WHEEL:  # the user's own build may be for any Python and platform
        return _why_no_keras(environment)
    return _why_no_keras(environment) or _why_no_wheel(environment)


def _has_keras_3(environment: Environment) -> bool:
    return release(environment.version) >= _FIRST_WITH_KERAS_3 and environment.keras != LEGACY


def _why_no_keras(environment: Environment) -> str | None:
    if environment.keras in (DEFAULT, LEGACY):
        return None

    tensorflow = release(environment.version)
    keras = release(environment.keras)
    if tensorflow >= _FIRST_WITH_KERAS_3 and keras < _KERAS_3:
        return f'TensorFlow {environment.version} needs Keras 3; use keras = "legacy" for Keras 2'
    if tensorflow < _FIRST_WITH_KERAS_3 and keras != tensorflow:
        return f"TensorFlow {environment.version} has a Keras of its own; other versions fit 2.16 and later"
    return None


def _why_no_wheel(environment: Environment) -> str | None:
    pythons = _pythons_of(environment.version)
    if not pythons.include(release(environment.python)):
        return f"TensorFlow {environment.version} needs Python {pythons}, not {environment.python}"

    first = _FIRST_WHEEL.get(environment.platform, _OLDEST_TENSORFLOW)
    last = _LAST_WHEEL.get(environment.platform, NEWEST)
    if not first <= release(environment.version) <= last:
        return f"TensorFlow {environment.version} has no wheel for {environment.platform}"
    return None


def _why_backend_lacks_settings(cell: Cell) -> str | None:
    backend = cell.environment.backend
    for name, value in cell.settings.items():
        has_setting = backend is keras_backends.TENSORFLOW or backend in AXES[name].other_backends
        if value != AXES[name].default and not has_setting:
            return f"{backend.title} has no setting like `{name}`"
    return None


def why_no_cell(cell: Cell) -> str | None:
    reason = why_no_environment(cell.environment) or _why_backend_lacks_settings(cell)
    if reason:
        return reason

    tensorflow = release(cell.environment.version)
    first_axes = [axis for axis in AXES.values() if axis.is_checked_first]
    other_axes = [axis for axis in AXES.values() if not axis.is_checked_first]
    for axis in first_axes + other_axes:
        reason = axis.why_impossible(cell.axes[axis.name], tensorflow, cell.environment.platform)
        if reason:
            return reason
    return None


def why_no_mode(cell: Cell, mode: str) -> str | None:
    if mode not in MODES:  # a script's own mode, or the reference
        return None
    backend = cell.environment.backend
    if not backend.has_mode(mode):
        return f"Keras on {backend.title} has no such mode"
    return MODES[mode].why_impossible(release(cell.environment.version))


def why_no_arm(cell: Cell, case: Case, mode: str) -> str | None:
    return why_no_cell(cell) or why_no_mode(cell, mode) or case.why_no_mode(mode) or _why_not_on_backend(cell, case)


def _why_not_on_backend(cell: Cell, case: Case) -> str | None:
    backend = cell.environment.backend
    if backend is keras_backends.TENSORFLOW:
        return None
    if case.is_saved_model:
        return f"a SavedModel is a graph of TensorFlow's; save it as a .keras file to run it on {backend.title}"
    if kinds.KINDS[case.kind].runs_as_written:
        return f"a `script` has no fixture, so it would start from other weights on {backend.title}; use `capture`"
    return None


def with_converters(cells: Sequence[Cell], cases: Sequence[Case]) -> list[Cell]:
    """List the cells, and after them those in which their converted modes run."""
    found = list(cells)
    for cell, case in itertools.product(cells, cases):
        for mode in filter(is_converted, case.modes):
            if not why_no_arm(cell, case, mode):
                found.append(cell.for_mode(mode))
    return list(dict.fromkeys(found))
