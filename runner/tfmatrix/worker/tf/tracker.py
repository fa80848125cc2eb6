"""Notice every variable that the process makes, wherever it ends up."""

from __future__ import annotations

import weakref
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from ..recording import arrays
from ..shared.scheme import Array


class VariableTracker:
    """Sees each variable as it is made.

    It replaces the variables' constructor, because a creator scope would not survive Keras's clear_session().
    """

    def __init__(self) -> None:
        self.references: list[Any] = []
        # A step may make a variable and change it in the same call. While `remember_values` is set, the value that
        # each new variable starts with is kept here, by the variable's id.
        self.first_values: dict[int, Array] = {}
        self.remember_values = False

        construct = ResourceVariable.__init__

        def construct_and_track(variable: Any, *args: Any, **kwargs: Any) -> None:
            construct(variable, *args, **kwargs)
            self._track(variable)

        ResourceVariable.__init__ = construct_and_track

    def _track(self, variable: Any) -> None:
        self.references.append(weakref.ref(variable))
        self.first_values.pop(id(variable), None)  # a variable that is gone may have had the same id

        # A variable of a TF1 graph has no value until a session gives it one.
        if self.remember_values and not variable._in_graph_mode:
            with tf.init_scope():  # leaves the function that is being traced, if any, to read the value at once
                self.first_values[id(variable)] = arrays.as_array(variable)

    def alive(self) -> list[Any]:
        """List the variables that still exist, oldest first."""
        variables = []
        for reference in self.references:
            variable = reference()
            if variable is not None:
                variables.append(variable)
        return variables
