"""Write the sides of a check as the tables of a matrix: one named [[cell]] for each, and the first as the baseline."""

from collections.abc import Sequence
from typing import Any

from tfmatrix.checking.sides import Side
from tfmatrix.plan import support
from tfmatrix.plan.axes import AXES, PYTHON, TENSORFLOW
from tfmatrix.plan.cells import NAME


def names(sides: Sequence[Side]) -> list[str]:
    """Name each side by its version, and by where it comes from only if that is needed to tell two apart."""
    found: list[str] = []
    for side in sides:
        is_unique = [other.name for other in sides].count(side.name) == 1
        name = side.name if is_unique else side.description
        if name in found:
            name = f"{name}, {len(found) + 1}"
        found.append(name)
    return found


def tables(sides: Sequence[Side], keys_of_sides: Sequence[dict[str, Any]]) -> dict[str, Any]:
    first = _without_defaults(keys_of_sides[0], sides[0])

    cells = []
    for name, side, keys in zip(names(sides), sides, keys_of_sides, strict=True):
        cell = _without_defaults(keys, side)
        for axis in first:  # a [[cell]] would take what it leaves out from the baseline
            default = AXES[axis].default
            if axis not in cell and keys.get(axis, default) is not None:
                cell[axis] = keys.get(axis, default)
        cells.append({NAME: name, **cell})
    return {"matrix": first, "cell": cells}


def _without_defaults(keys: dict[str, Any], side: Side) -> dict[str, Any]:
    defaults = {name: axis.default for name, axis in AXES.items()}
    defaults[PYTHON.name] = support.default_python(side.version)

    kept = {}
    for name in AXES:
        if name in keys and keys[name] != defaults[name]:
            kept[name] = keys[name]

    if "version" in kept[TENSORFLOW.name]:
        kept[TENSORFLOW.name] = kept[TENSORFLOW.name]["version"]
    return kept


def as_list(value: Any) -> list[Any]:
    """A matrix file may give a single value in the place of a list."""
    return value if isinstance(value, list) else [value]
