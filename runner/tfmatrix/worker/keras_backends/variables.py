"""Let a Keras variable on another back end pass for a tf.Variable, so that it is found, named and frozen alike."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from ..shared.scheme import Array
from ..tf.tracker import Tracker
from ..tf.wrappers import STAND_IN
from .backend import as_numpy


class StandIn(tf.Variable):  # type: ignore[misc]
    """It has only what the rest of the worker asks a variable for."""

    def __init__(self, variable: Any) -> None:
        self.keras_variable = variable

    @property
    def name(self) -> str:
        return self.keras_variable.name

    @property
    def dtype(self) -> Any:
        return tf.as_dtype(self.keras_variable.dtype)

    @property
    def shape(self) -> Any:
        return tf.TensorShape(tuple(self.keras_variable.shape))

    @property
    def trainable(self) -> bool:
        return self.keras_variable.trainable

    @property
    def _unique_id(self) -> str:
        return str(id(self))

    def numpy(self) -> Array:
        return as_numpy(self.keras_variable.value).astype(self.dtype.as_numpy_dtype)


class KerasTracker(Tracker):
    """Sees each Keras variable as it gets its first value, and gives it a stand-in."""

    def __init__(self) -> None:
        super().__init__()
        self._references: list[Any] = []
        initialise = tf.keras.Variable._initialize

        def initialise_and_track(variable: Any, value: Any) -> None:
            initialise(variable, value)
            if STAND_IN not in vars(variable):
                self._track(variable)

        tf.keras.Variable._initialize = initialise_and_track

    def _track(self, variable: Any) -> None:
        stand_in = StandIn(variable)
        vars(variable)[STAND_IN] = stand_in
        self._references.append(weakref.ref(stand_in))
        self.first_values.pop(id(stand_in), None)  # a variable that is gone may have had the same id
        if self.remember_values:
            self.first_values[id(stand_in)] = stand_in.numpy()

    def alive(self) -> list[Any]:
        stand_ins = [reference() for reference in self._references]
        return [stand_in for stand_in in stand_ins if stand_in is not None]


@contextlib.contextmanager
def holding(variables: Sequence[Any], values: Sequence[Any]) -> Iterator[None]:
    """Give Keras variables other values within the block, such as the symbols of a trace.

    Keras's own StatelessScope would not do, since a scope that the case opens within it does not see its values.
    """
    own_values = [variable._value for variable in variables]
    for variable, value in zip(variables, values):
        variable._value = value
    try:
        yield
    finally:
        for variable, value in zip(variables, own_values):
            variable._value = value
