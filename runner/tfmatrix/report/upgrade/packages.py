"""The packages in which the two sides differ."""

from dataclasses import dataclass

from tfmatrix.judge.changes import Changes
from tfmatrix.plan import axes
from tfmatrix.report.phrases import from_to
from tfmatrix.store.documents import CellRecord


@dataclass(frozen=True)
class Package:
    """A package with its old and its new version. A version is None if that side lacks the package."""

    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Difference:
    """How two environments differ."""

    title: str
    packages: tuple[Package, ...]


def differences(changes: Changes) -> list[Difference]:
    """Lists each difference once, however many pairs of cells have it."""
    found: dict[tuple[Package, ...], Difference] = {}
    for old, new in changes.pairs:
        if old is None or new is None:
            continue
        if not old.packages or not new.packages:
            continue  # nothing is known about what a side had installed

        packages = _differing(old, new)
        if packages and packages not in found:
            found[packages] = Difference(title=from_to(_name(old), _name(new)), packages=packages)
    return list(found.values())


def _differing(old: CellRecord, new: CellRecord) -> tuple[Package, ...]:
    before = _installed(old)
    after = _installed(new)

    found = []
    for name in sorted(before | after):
        if before.get(name) != after.get(name):
            found.append(Package(name, old=before.get(name), new=after.get(name)))
    return tuple(found)


def _installed(cell: CellRecord) -> dict[str, str]:
    """Gives the version of each package, and counts Python as one."""
    python = cell.machine.get("python") or cell.axes[axes.PYTHON.name]
    return {axes.PYTHON.name: str(python), **cell.packages}


def _name(cell: CellRecord) -> str:
    return cell.name or cell.axes[axes.TENSORFLOW.name]
