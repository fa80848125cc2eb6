"""Recognise variables by their shapes, where names do not tell. The names that result are part of the scheme."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any, Callable

import tensorflow as tf

from .wrappers import unwrap


def _shape(value: Any) -> tuple[Any, ...]:
    """Return the shape of anything. A length that is not known is None, and what has no shape counts as a scalar."""
    if isinstance(value, tf.IndexedSlices):  # it holds only some of the rows
        return (None, *_shape(value.values)[1:])

    shape = getattr(value, "shape", ())
    if isinstance(shape, tf.TensorShape) and shape.rank is not None:
        return tuple(shape.as_list())
    return tuple(shape or ())


def _could_be_gradient(value: Any, variable: Any) -> bool:
    if value is None:  # the gradient of a variable that the loss does not depend on
        return True

    value_shape = _shape(value)
    variable_shape = _shape(unwrap(variable))
    if not hasattr(value, "dtype") or len(value_shape) != len(variable_shape):
        return False
    return all(length in (wanted, None) for length, wanted in zip(value_shape, variable_shape))


def could_be_gradients(values: Sequence[Any], variables: Sequence[Any]) -> bool:
    """Say whether a list has one value for each variable, with that variable's shape."""
    if len(values) == 0 or len(values) != len(variables):
        return False
    return all(map(_could_be_gradient, values, variables))


def with_fixture_names(variables: Mapping[str, Any], expected: Mapping[str, Any]) -> dict[str, Any]:
    """Give a variable the fixture's name when only a part of its path differs and no other could be meant.

    `expected` holds the shapes that the fixture has under each name. The order of the variables stays.
    """
    # First for a weight that another version calls something else, and then for a layer.
    renamed = _rename_unique(variables, expected, _layer_path)
    return _rename_unique(renamed, expected, _ends_of_path)


def _layer_path(name: str) -> tuple[str, ...]:
    return tuple(name.split("/")[:-1])


def _ends_of_path(name: str) -> tuple[str, ...]:
    parts = name.split("/")
    return parts[0], parts[-1]


def _rename_unique(
    variables: Mapping[str, Any], expected: Mapping[str, Any], place_of: Callable[[str], tuple[str, ...]]
) -> dict[str, Any]:
    """Rename a variable if it and a name of the fixture are the only ones left over with their place and shape."""
    only_here = collections.defaultdict(list)
    for name in variables.keys() - expected.keys():
        only_here[place_of(name), _shape(variables[name])].append(name)

    only_in_fixture = collections.defaultdict(list)
    for name in expected.keys() - variables.keys():
        only_in_fixture[place_of(name), tuple(expected[name])].append(name)

    new_names = {}
    for place_and_shape, names in only_here.items():
        fixture_names = only_in_fixture[place_and_shape]
        is_unique = len(names) == 1 and len(fixture_names) == 1
        if is_unique and "/" in names[0]:  # a name without a path has nothing but its shape to go by
            new_names[names[0]] = fixture_names[0]

    return {new_names.get(name, name): variable for name, variable in variables.items()}
