"""Give each layer that draws a stream of numbers of its own, so that no layer's numbers depend on another's."""

from __future__ import annotations

import collections
import types
from collections.abc import Collection
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import ops as framework_ops
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from .callers import KERAS_PACKAGES, find_caller, path_of
from .numbers import WORD_MASK, first_state, replace_random_ops

DRAWS = types.SimpleNamespace(is_fixed=False, all_ops=False, is_eager=True, off=())
STREAMS: dict[str, Any] = {}  # by name, in the order in which they were first needed
WEIGHTS_DRAWN: dict[str, int] = collections.Counter()  # by their shape


def describe_layer(layer: Any) -> dict[str, Any]:
    keras_classes = [base for base in type(layer).__mro__ if base.__module__.startswith(KERAS_PACKAGES)]
    is_recurrent = any(base.__name__ in ("RNN", "DropoutRNNCell", "DropoutRNNCellMixin") for base in keras_classes)
    layer_class = keras_classes[0] if is_recurrent else type(layer)
    return {"layer_class": layer_class.__name__, "is_recurrent": is_recurrent}


def stream_named(name: str, layer: Any = None, can_be_off: bool = True) -> Any:
    """Keep a stream in a variable, so that it moves on when a graph runs, and not when it is traced."""
    if name not in STREAMS:
        with tf.init_scope():
            variable = ResourceVariable(first_state(name, name in DRAWS.off), trainable=False)
        STREAMS[name] = types.SimpleNamespace(variable=variable, facts={"can_be_off": can_be_off})
        if layer is not None:
            STREAMS[name].facts.update(describe_layer(layer))
    return STREAMS[name].variable


def source_of(state: Any, moves_on: bool = False, repeats_rows: bool = False) -> Any:
    return types.SimpleNamespace(state=state, moves_on=moves_on, repeats_rows=repeats_rows)


def source_for_weights(shape: Any) -> Any:
    """Count each shape apart, since Keras 2 and 3 do not always make weights in the same order."""
    kind = f"weights {tf.get_static_value(tf.convert_to_tensor(shape))}"
    WEIGHTS_DRAWN[kind] += 1
    return source_of(first_state(f"{kind} {WEIGHTS_DRAWN[kind]}", False))


def source_for_layers(layers: list[Any]) -> Any:
    stream = stream_named(path_of(layers), layers[-1])

    # Keras 2 calls the layer in a TimeDistributed once, and Keras 3 once for each time step. Equal rows suit both.
    if any(isinstance(layer, tf.keras.layers.TimeDistributed) for layer in layers):
        return source_of(stream, repeats_rows=True)
    return source_of(stream, moves_on=True)


def find_source(shape: Any) -> Any:
    """Choose where the op that is being called gets its numbers. None leaves the op as it is."""
    is_in_foreign_graph = framework_ops.executing_eagerly_outside_functions() != DRAWS.is_eager
    caller = None if is_in_foreign_graph else find_caller()
    if caller is None:
        return None
    if not (DRAWS.all_ops or caller.is_in_layer or caller.is_dropout):
        return None

    if caller.makes_weights:
        return source_for_weights(shape)
    if caller.seed is not None:
        keys = tf.unstack(tf.bitwise.bitwise_and(tf.cast(caller.seed, tf.int64), WORD_MASK), 2)
        return source_of(tf.stack([0, 0, *keys, 0]))
    if caller.feeds_data:
        return source_of(first_state("input pipeline", False))
    if caller.layers:
        return source_for_layers(caller.layers)
    if caller.is_dropout:
        return source_of(stream_named("tf.nn.dropout"), moves_on=True)
    return source_of(stream_named("tf.random", can_be_off=False), moves_on=True)


def fix_draws(all_ops: bool = False) -> None:
    """From now on, fix the draws of dropout and of all inside a layer, or with `all_ops` of every random op."""
    DRAWS.all_ops = DRAWS.all_ops or all_ops
    if not DRAWS.is_fixed:
        DRAWS.is_fixed = True
        DRAWS.is_eager = framework_ops.executing_eagerly_outside_functions()
        replace_random_ops(find_source)


def starting_states(off: Collection[str] = ()) -> list[tuple[Any, Any]]:
    """Begin a run without the streams `off`. Gives each stream's variable with the value to assign to it."""
    DRAWS.off = off
    WEIGHTS_DRAWN.clear()
    return [(stream.variable, first_state(name, name in off)) for name, stream in STREAMS.items()]


def restart() -> None:
    """Begin a run where eager execution is on."""
    for variable, state in starting_states():
        variable.assign(state)


def is_stream(variable: Any) -> bool:
    return any(variable is stream.variable for stream in STREAMS.values())
