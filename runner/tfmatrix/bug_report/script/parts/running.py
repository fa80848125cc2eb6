"""Runs the step as an arm did: from the fixture, in its mode, and for as many steps as were judged."""

from __future__ import annotations

import itertools
import types
from typing import Any

import numpy as np
import same_draws
import tensorflow as tf
from tensorflow.python.eager import context as eager_context

from . import given, step
from .data import FROZEN_INPUTS, FROZEN_WEIGHTS
from .leaves import named_leaves
from .opening import give_up
from .settings import FIRST_VALUES, SESSION, set_seeds
from .weights import BUILT_MODEL, find_variables

STEP_FUNCTION = given.mode.step_function
if given.mode.in_session:
    FEEDS = {name: tf.compat.v1.placeholder(value.dtype, value.shape) for name, value in FROZEN_INPUTS.items()}
    if given.model.is_stateful:
        FETCHES = dict(named_leaves(STEP_FUNCTION(*BUILT_MODEL, **FEEDS)))  # a function keeps the updates in order
        for graph_variable in tf.compat.v1.global_variables():
            if not SESSION.run(tf.compat.v1.is_variable_initialized(graph_variable)):
                SESSION.run(graph_variable.initializer)
    else:
        FETCHES = dict(named_leaves(STEP_FUNCTION(**FEEDS)))
    SESSION.run(tf.compat.v1.tables_initializer())


def call_step(function: Any) -> dict[str, Any]:
    if given.mode.in_session:
        wanted = {name: leaf for name, leaf in FETCHES.items() if leaf is not None}
        values = SESSION.run(wanted, {FEEDS[name]: value for name, value in FROZEN_INPUTS.items()})
        return {name: np.asarray(values.get(name)) for name in FETCHES}
    else:
        if given.model.is_stateful:
            returned = function(*BUILT_MODEL, **{name: tf.constant(value) for name, value in FROZEN_INPUTS.items()})
        else:
            returned = function(**{name: tf.constant(value) for name, value in FROZEN_INPUTS.items()})
        return {name: np.array(leaf) for name, leaf in named_leaves(returned)}


def value_of(variable: Any) -> Any:
    if given.mode.in_session:
        return np.array(SESSION.run(variable))
    else:
        return np.array(variable)


if given.model.tracks_new_variables:
    FIRST_VALUES[:] = [(variable, variable.numpy()) for variable, _ in FIRST_VALUES]  # as build() left them
    if given.check.compares_tensors:
        call_step(STEP_FUNCTION)  # the first call may make more variables
elif given.model.restores_first_values:
    FIRST_VALUES = [(variable, value_of(variable)) for variable in tf.compat.v1.global_variables()]

if given.is_one_plain_call:
    run_step = call_step
else:

    def run_step(function: Any) -> dict[str, Any]:
        if given.model.restores_first_values:
            for variable, value in FIRST_VALUES:
                if given.mode.in_session:
                    SESSION.run(variable.assign(value))
                else:
                    variable.assign(value)

        if given.model.traces_to_make_variables:
            if len(find_variables()) < given.model.weight_count:  # tracing makes the rest, and changes none
                tensors = {name: tf.constant(value) for name, value in FROZEN_INPUTS.items()}
                tf.function(step).get_concrete_function(*BUILT_MODEL, **tensors)
        if given.data.has_weights:
            variables = find_variables()
            if FROZEN_WEIGHTS and [tuple(v.shape) for v in variables] != [value.shape for value in FROZEN_WEIGHTS]:
                give_up("the model's variables are not those that were recorded")
            for variable, value in zip(variables, FROZEN_WEIGHTS):
                if given.mode.in_session:
                    SESSION.run(variable.assign(value))
                else:
                    variable.assign(value)
        elif given.model.counts_variables:
            variables = find_variables()
            if len(variables) != given.model.weight_count:
                give_up("the model's variables are not those that were recorded")
        elif given.model.weight_count:
            find_variables()

        if given.model.fixes_draws:
            for variable, value in same_draws.starting_states(off=given.model.layers_off):
                if given.mode.in_session:
                    SESSION.run(variable.assign(value))
                else:
                    variable.assign(value)

        if given.case.reseeds:
            set_seeds()
            numbers = itertools.count()  # eager ops take their seeds as those of a traced function do
            eager_context.context()._rng = types.SimpleNamespace(randint=lambda *_: next(numbers))

        if given.model.loaded_variables:
            results: dict[str, Any] = given.model.loaded_variables
            results.update(call_step(function))
        else:
            results = call_step(function)
        if given.case.has_later_steps:
            if given.check.compares_tensors:
                for count in range(2, given.case.steps + 1):
                    results.update({f"{name}@{count}": value for name, value in call_step(function).items()})
            else:
                for _ in range(given.case.steps - 1):
                    call_step(function)
        if given.model.changed_variables:
            results.update(given.model.changed_variables)
        return results
