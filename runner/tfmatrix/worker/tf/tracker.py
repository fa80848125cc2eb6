"""Notice every variable that the process makes, wherever it ends up."""

from __future__ import annotations

import abc
import sys
import weakref
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from ..recording import arrays
from ..shared.scheme import Array

# This class is in another module from version to version.
_Function = type(tf.function(lambda: None))


def _traced_variable_class() -> Any:
    """It is private, so it is looked up only for a case that needs it. It lies beside the class of functions."""
    return sys.modules[_Function.__module__].UnliftedInitializerVariable


class Tracker(abc.ABC):
    def __init__(self) -> None:
        # A step may make a variable and change it in the same call. While `remember_values` is set, the value that
        # each new variable starts with is kept here, by the variable's id.
        self.first_values: dict[int, Array] = {}
        self.remember_values = False

    @abc.abstractmethod
    def alive(self) -> list[Any]:
        """List the variables that still exist and can be read, oldest first."""


class VariableTracker(Tracker):
    """Sees each variable as it is made.

    It replaces the variables' constructor, because a creator scope would not survive Keras's clear_session().

    With `follows_graphs`, it also sees the variables that are made while a function is traced, and passes over those
    of the TF1 graphs that a library makes on the side, as the TFLite converter does.
    """

    def __init__(self, follows_graphs: bool) -> None:
        super().__init__()
        self.references: list[Any] = []
        self._passes_over_graphs = follows_graphs and tf.executing_eagerly()
        self._without_values: list[Any] = []  # made during a trace, and not initialised yet

        construct = ResourceVariable.__init__

        def construct_and_track(variable: Any, *args: Any, **kwargs: Any) -> None:
            construct(variable, *args, **kwargs)
            self._track(variable, has_value=True)

        ResourceVariable.__init__ = construct_and_track
        if follows_graphs:
            self._follow_traces()

    def _follow_traces(self) -> None:
        """A variable of a trace has its own constructor, and gets its value between the trace and the first call."""
        construct = _traced_variable_class().__init__
        initialise = _Function._initialize_uninitialized_variables

        def construct_and_track(variable: Any, *args: Any, **kwargs: Any) -> None:
            construct(variable, *args, **kwargs)
            if ops.inside_function():  # elsewhere it has called the ordinary constructor
                self._track(variable, has_value=False)

        def initialise_and_remember(*args: Any, **kwargs: Any) -> Any:
            result = initialise(*args, **kwargs)
            self._remember_initialised()
            return result

        _traced_variable_class().__init__ = construct_and_track
        _Function._initialize_uninitialized_variables = initialise_and_remember

    def _track(self, variable: Any, has_value: bool) -> None:
        if variable._in_graph_mode and self._passes_over_graphs:
            return
        self.references.append(weakref.ref(variable))
        self.first_values.pop(id(variable), None)  # a variable that is gone may have had the same id

        # A variable of a TF1 graph has no value until a session gives it one.
        if variable._in_graph_mode:
            return
        if has_value:
            self._remember(variable)
        else:
            self._without_values.append(weakref.ref(variable))

    def _remember(self, variable: Any) -> None:
        if self.remember_values:
            with tf.init_scope():  # leaves the function that is being traced, if any, to read the value at once
                self.first_values[id(variable)] = arrays.as_array(variable)

    def _remember_initialised(self) -> None:
        still_without = []
        for reference in self._without_values:
            variable = reference()
            if variable is None:
                continue
            if _is_initialised(variable):
                self._remember(variable)
            else:  # it belongs to an outer function, which is still being traced
                still_without.append(reference)
        self._without_values = still_without

    def alive(self) -> list[Any]:
        doubtful = {id(reference()) for reference in self._without_values}
        variables = []
        for reference in self.references:
            variable = reference()
            if variable is None:
                continue
            if id(variable) not in doubtful or _is_initialised(variable):  # a trace that fails initialises none
                variables.append(variable)
        return variables


def _is_initialised(variable: Any) -> bool:
    with tf.init_scope():
        return bool(variable.is_initialized())
