"""Pick cells by the values of their axes."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan.axes import AXES, TENSORFLOW, AxisValues
from tfmatrix.plan.cells import ID, RESOLVED
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.plan.schema import NamedAxes

Selector = dict[str, list[Any]]


def matches(wanted: AxisValues, cell: AxisValues) -> bool:
    """Tell whether a cell has all of the wanted values."""
    return all(_has_value(cell, key, value) for key, value in wanted.items())


def selects(selector: Selector, cell: AxisValues) -> bool:
    """Tell whether a cell matches on every axis. An axis that is given twice may match either value."""
    return all(_has_one_of(cell, key, values) for key, values in selector.items())


def _has_one_of(cell: AxisValues, key: str, values: list[Any]) -> bool:
    return any(_has_value(cell, key, value) for value in values)


def _has_value(cell: AxisValues, key: str, wanted: Any) -> bool:
    value = cell.get(key)
    if key in AXES and AXES[key].is_version:
        resolved = cell.get(RESOLVED, {}).get(key)
        return _is_version(value, wanted) or _is_version(resolved, wanted)
    return type(value) is type(wanted) and value == wanted  # the types count because in Python, 1 == True


def _is_version(version: Any, wanted: Any) -> bool:
    """Tell whether a version is the wanted one or a part of it, so that "2.18" also picks 2.18.1."""
    return version == wanted or str(version).startswith(f"{wanted}.")


def parse_selector(pairs: Sequence[str], flag: str = "--cell") -> Selector:
    """Read the AXIS=VALUE pairs that were given with `flag`."""
    known_keys = [*NamedAxes.model_fields, ID]

    selector: Selector = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        key = key.strip()
        if not equals:
            raise Problem(f"{flag} {pair}: write AXIS=VALUE, as in {flag} tensorflow=2.21.0")
        if key not in known_keys:
            raise Problem(f"{flag} {pair}: the axis {key} is unknown; {nearest(key, known_keys)}")

        try:
            value = _parse_value(key, text.strip())
        except ValidationError as error:
            raise Problem(f"{flag} {explain_invalid(error)}") from None
        selector.setdefault(key, []).append(value)
    return selector


def _parse_value(key: str, text: str) -> Any:
    """Read a value as the matrix file would."""
    if key in (TENSORFLOW.name, ID):  # the name of a wheel or of a requirements file is no version
        return text

    types = AXES[key].types if key in AXES else ()
    value: Any = text
    if dict in types:
        value = _parse_assignments(text)
    elif list in types:
        value = sorted(text.split())
    return getattr(NamedAxes.model_validate({key: value}), key)


def _parse_assignments(text: str) -> dict[str, str]:
    assignments = {}
    for assignment in text.split():
        name, _, value = assignment.partition("=")
        assignments[name] = value
    return assignments
