"""Short names for cells: the version, then only the axes that tell them apart."""

from collections.abc import Sequence
from typing import Any

from tfmatrix.plan.axes import LOCAL, AxisValues

_PLAIN = {"keras": "default", "packages": [], "host": LOCAL, "onednn": "default", "determinism": False,
          "threads": "default", "inter_threads": "default", "isa": "default", "env": {}}  # fmt: skip
_ORDER = ("keras", "python", "packages", "host", "platform", "onednn", "determinism", "threads", "inter_threads",
          "isa", "env")  # fmt: skip


def words(axis: str, value: Any) -> str:
    if axis in ("onednn", "determinism"):
        state = value if value == "default" else "on" if value else "off"
        return f"oneDNN {state}" if axis == "onednn" else "determinism" if value else "no determinism"
    if axis in ("threads", "inter_threads"):
        return f"{value} {'inter-op ' if axis == 'inter_threads' else ''}thread{'' if value == 1 else 's'}"
    if axis == "env":
        return " ".join(f"{name}={text}" for name, text in value.items()) or "no variables"
    if axis == "packages":
        return " ".join(f"+{package}" for package in value) or "no packages"
    return {"keras": "Keras {}", "python": "Python {}", "host": "on {}"}.get(axis, "{}").format(value)


def labels(cells: Sequence[AxisValues]) -> list[str]:
    by_version: dict[str, list[AxisValues]] = {}
    for cell in cells:
        by_version.setdefault(cell["tensorflow"], []).append(cell)

    def varies(axis: str, among: Sequence[AxisValues]) -> bool:
        return any(cell.get(axis) != among[0].get(axis) for cell in among)

    def shown(axis: str, cell: AxisValues) -> bool:
        if axis in ("keras", "python"):  # these follow from the version, unless it has several
            return cell[axis] != _PLAIN.get(axis) and (
                cell[axis] == "legacy" or varies(axis, by_version[cell["tensorflow"]])
            )
        return cell[axis] != _PLAIN.get(axis) and (axis in varying or axis not in ("platform", "packages"))

    varying = {axis for axis in _ORDER if varies(axis, cells)}
    return [
        cell.get("name") or ", ".join([cell["tensorflow"], *(words(a, cell[a]) for a in _ORDER if shown(a, cell))])
        for cell in cells
    ]
