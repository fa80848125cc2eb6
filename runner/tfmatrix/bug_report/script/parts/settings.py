"""What a script does to TensorFlow before the case runs: the cell's settings, the mode and the seeds."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import same_draws
import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from . import given, paste

if given.mode.enables_eager_execution:
    tf.compat.v1.enable_eager_execution()
paste(given.cell.setting_lines)
if given.mode.disables_grappler:
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
if given.mode.in_session:
    tf.compat.v1.disable_eager_execution()
    tf.compat.v1.enable_resource_variables()
    SESSION = tf.compat.v1.Session().__enter__()
if given.mode.runs_functions_eagerly:
    if given.cell.is_before_2_3:
        tf.config.experimental_run_functions_eagerly(True)
    else:
        tf.config.run_functions_eagerly(True)
if given.model.fixes_draws:
    same_draws.fix_draws()
if given.model.fixes_shuffles:
    same_draws.fix_shuffles()


def xla_function(func: Any = None, *, original: Any = tf.function, **options: Any) -> Any:
    """The step makes its own graphs, so all of its functions and models are compiled."""
    if func is None:
        return lambda func: xla_function(func, **options)
    if not (getattr(func, "__module__", "") or "keras").startswith(("keras", "tf_keras", "tensorflow")):
        options[given.mode.jit_option] = True
    return original(func, **options)


def xla_compile(*arguments: Any, original: Any = tf.keras.Model.compile, **options: Any) -> Any:
    return original(*arguments, **{**options, "jit_compile": True})


if given.mode.compiles_own_graphs:
    tf.function = xla_function
    tf.keras.Model.compile = xla_compile


def set_seeds() -> None:
    if given.cell.is_before_2_7:
        random.seed(42)
        np.random.seed(42)
        tf.compat.v1.set_random_seed(42)
    else:
        tf.keras.utils.set_random_seed(42)  # those of Python, numpy and TensorFlow


def keep_first_value(variable: Any, *arguments: Any, original: Any = ResourceVariable.__init__, **options: Any) -> None:
    original(variable, *arguments, **options)
    with tf.init_scope():
        FIRST_VALUES.append((variable, variable.numpy()))


if given.model.tracks_new_variables:
    FIRST_VALUES: list[tuple[Any, Any]] = []
    ResourceVariable.__init__ = keep_first_value
