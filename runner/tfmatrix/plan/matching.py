"""Pick cells by the values of their axes."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan.axes import AxisValues
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.plan.schema import NamedAxes

Selector = dict[str, list[Any]]


def _equal(axis: str, wanted: Any, cell: AxisValues) -> bool:
    if axis in ("tensorflow", "keras", "python"):  # "2.18" also picks 2.18.1
        have = (cell.get(axis), cell.get("resolved", {}).get(axis))
        return any(value == wanted or str(value).startswith(f"{wanted}.") for value in have)
    return type(cell.get(axis)) is type(wanted) and cell.get(axis) == wanted  # in Python, 1 == True


def matches(wanted: AxisValues, cell: AxisValues) -> bool:
    return all(_equal(axis, value, cell) for axis, value in wanted.items())


def selects(selector: Selector, cell: AxisValues) -> bool:
    """Different axes must all match; an axis that is given twice may match either value."""
    return all(any(_equal(axis, value, cell) for value in values) for axis, values in selector.items())


def _typed(axis: str, text: str) -> Any:
    if axis in ("tensorflow", "id"):
        return text
    value: Any = text
    if axis == "env":
        value = dict(pair.partition("=")[::2] for pair in text.split())
    elif axis == "packages":
        value = sorted(text.split())
    return getattr(NamedAxes.model_validate({axis: value}), axis)


def parse_selector(pairs: Sequence[str], flag: str = "--cell") -> Selector:
    selector: Selector = {}
    axes = [*NamedAxes.model_fields, "id"]
    for pair in pairs:
        axis, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise Problem(f"{flag} {pair}: write AXIS=VALUE, as in {flag} tensorflow=2.21.0")
        if axis not in axes:
            raise Problem(f"{flag} {pair}: the axis {axis} is unknown; {nearest(axis, axes)}")
        try:
            selector.setdefault(axis, []).append(_typed(axis, text))
        except ValidationError as error:
            raise Problem(f"{flag} {explain_invalid(error)}") from None
    return selector
