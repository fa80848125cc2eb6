"""Give cells short names: the version, then only the axes that tell them apart."""

import json
from collections.abc import Sequence
from typing import Any

from tfmatrix.plan.axes import AXES, LEGACY, TENSORFLOW, Axis, AxisValues
from tfmatrix.plan.cells import ID, NAME, RESOLVED


def words(axis: str, value: Any) -> str:
    """Say a value of an axis as a label does. The axis may be one that only a later release knows."""
    if axis in AXES:
        return AXES[axis].words(value)
    if isinstance(value, str):
        return f"{axis}={value}"
    return f"{axis}={json.dumps(value)}"


def labels(cells: Sequence[AxisValues]) -> list[str]:
    """Label each cell, given what it can be selected by. A cell's own name wins."""
    cells_by_version: dict[str, list[AxisValues]] = {}
    for cell in cells:
        cells_by_version.setdefault(cell[TENSORFLOW.name], []).append(cell)

    varied = _varied_axes(cells)
    varied_by_version = {version: _varied_axes(group) for version, group in cells_by_version.items()}

    found = []
    for cell in cells:
        varied_in_version = varied_by_version[cell[TENSORFLOW.name]]
        found.append(cell.get(NAME) or _label(cell, varied, varied_in_version))
    return found


def _varied_axes(cells: Sequence[AxisValues]) -> set[str]:
    varied = set()
    for cell in cells:
        for name in cell.keys() | cells[0].keys():
            if cell.get(name) != cells[0].get(name):
                varied.add(name)
    return varied - {NAME, ID, RESOLVED}


def _label(cell: AxisValues, varied: set[str], varied_in_version: set[str]) -> str:
    parts = []
    for axis in AXES.values():
        value = cell.get(axis.name, axis.default)
        if _is_shown(axis, value, varied, varied_in_version):
            parts.append(axis.words(value))

    # Without the axes of a later release, two cells of its results could get the same label.
    for name in sorted(varied - AXES.keys()):
        if name in cell:
            parts.append(words(name, cell[name]))
    return ", ".join(parts)


def _is_shown(axis: Axis, value: Any, varied: set[str], varied_in_version: set[str]) -> bool:
    if axis is TENSORFLOW:
        return True
    if value == axis.default:
        return False
    if axis.name in TENSORFLOW.brings:  # it follows from the version, unless that version has several
        return value == LEGACY or axis.name in varied_in_version
    if axis.in_label_only_if_varied:
        return axis.name in varied
    return True
