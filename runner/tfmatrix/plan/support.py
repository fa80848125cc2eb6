"""What each TensorFlow release has: Pythons, wheels, settings and modes."""

from tfmatrix.plan.axes import AXES
from tfmatrix.plan.cells import Cell, Environment
from tfmatrix.plan.modes import MODES
from tfmatrix.plan.versions import NEWEST, Release, release

# From this release on: the oldest and newest Python 3 with wheels (the worker needs 3.7), and the one we pick.
_PYTHONS: list[tuple[Release, tuple[int, int, int]]] = [
    ((2, 22), (10, 99, 11)),
    ((2, 21), (10, 13, 11)),
    ((2, 20), (9, 13, 11)),
    ((2, 16), (9, 12, 11)),
    ((2, 14), (9, 11, 11)),
    ((2, 12), (8, 11, 11)),
    ((2, 8), (7, 10, 9)),
    ((2, 5), (7, 9, 9)),
    ((2, 2), (7, 8, 7)),
    ((0, 0), (7, 7, 7)),
]


def _pythons(version: str) -> tuple[int, int, int]:
    return next(span for first, span in _PYTHONS if release(version) >= first)


def default_python(version: str) -> str:
    return f"3.{_pythons(version)[2]}"


def _no_wheel(environment: Environment) -> str | None:
    number, (oldest, newest, _) = release(environment.version), _pythons(environment.version)
    name = f"TensorFlow {environment.version}"
    if not (3, oldest) <= release(environment.python) <= (3, newest):
        span = (
            f"3.{oldest} or later" if newest == 99 else f"3.{oldest}" + (f" to 3.{newest}" if newest > oldest else "")
        )
        return f"{name} needs Python {span}, not {environment.python}"
    first, last = {
        "linux/arm64": ((2, 10), NEWEST),
        "macos/arm64": ((2, 5), NEWEST),
        "macos/amd64": ((1, 15), (2, 16)),
    }.get(environment.platform, ((1, 15), NEWEST))
    return None if first <= number <= last else f"{name} has no wheel for {environment.platform}"


def why_no_environment(environment: Environment) -> str | None:
    number = release(environment.version)
    if number < (1, 15):
        return "tfmatrix needs TensorFlow 1.15 or later"
    if environment.keras not in ("default", "legacy"):
        keras = release(environment.keras)
        if number >= (2, 16) and keras < (3, 0):
            return f'TensorFlow {environment.version} needs Keras 3; use keras = "legacy" for Keras 2'
        if number < (2, 16) and keras != number:
            return f"TensorFlow {environment.version} has a Keras of its own; other versions fit 2.16 and later"
    return None if environment.source == "wheel" else _no_wheel(environment)


def why_no_cell(cell: Cell) -> str | None:
    environment = cell.environment
    if reason := why_no_environment(environment):
        return reason
    for name, value in cell.axes.items():
        if reason := AXES[name].why_impossible(value, release(environment.version), environment.platform):
            return reason
    return None


def why_no_mode(cell: Cell, mode: str) -> str | None:
    if mode not in MODES:  # a script's own mode, or the reference
        return None
    return MODES[mode].why_impossible(release(cell.environment.version))
