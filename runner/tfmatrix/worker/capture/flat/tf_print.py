"""Collect what `tf.print` prints, which it does from inside graphs too."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util
from tensorflow.python.util import tf_stack

from ...recording import arrays
from ...tf.own_code import is_own_file
from ...tf.wrappers import is_variable, unwrap
from .. import hooks
from .graphs import Graphs
from .printed import Place, Printed, current_place
from .values import Kind, Piece, Values


def _place_in_source() -> Place | None:
    """TensorFlow's own stack gives the lines of the user's file, where Python's gives those of AutoGraph's copy."""
    for frame in reversed(list(tf_stack.extract_stack())):
        if is_own_file(frame.filename):
            return Place(frame.filename, frame.lineno)
    return None


def _tensors_among(inputs: Any) -> list[Any]:
    """A number in one mode may be a tensor in another, as a loop's counter is."""
    tensors = []
    for leaf in tf.nest.flatten(inputs, expand_composites=False):
        if is_variable(leaf):
            leaf = tf.convert_to_tensor(unwrap(leaf))
        elif isinstance(leaf, (int, float, np.ndarray, np.number)):
            leaf = tf.convert_to_tensor(leaf)
        if tf.is_tensor(leaf) or isinstance(leaf, tf.RaggedTensor):
            tensors += tf.nest.flatten(leaf, expand_composites=True)
    return [tensor for tensor in tensors if tensor.dtype.is_numpy_compatible]


def listen(graphs: Graphs, values: Values, printed: Printed) -> None:
    def print_and_collect(original: Any, *inputs: Any, **options: Any) -> Any:
        if not graphs.is_inside:
            printed.add_printed(values.pieces([each for each in inputs if not is_label(each)]), current_place())
        elif graphs.is_in_call_of_script and not control_flow_util.GraphOrParentsInXlaContext(current_graph()):
            collect_when_it_runs(_tensors_among(inputs), _place_in_source())
        return original(*inputs, **options)

    def is_label(value: Any) -> bool:
        return isinstance(value, str) and not values.behind(value)

    def collect_when_it_runs(tensors: list[Any], place: Place | None) -> None:
        def collect(*given: Any) -> None:
            printed.add_printed([Piece(Kind.VALUE, arrays.as_array(value).copy()) for value in given], place)

        if tf.executing_eagerly():
            collect(*map(graphs.in_this_mode, tensors))
        else:
            tf.numpy_function(collect, tensors, [])

    current_graph = tf.compat.v1.get_default_graph
    hooks.replace(tf, "print", print_and_collect)
