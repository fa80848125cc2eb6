"""The settings that take effect after TensorFlow's import and before its first op."""

from __future__ import annotations

import tensorflow as tf

from ..shared.messages import Json, ModeSpec

_THREAD_SETTERS = {"threads": "set_intra_op_parallelism_threads", "inter_threads": "set_inter_op_parallelism_threads"}


def chosen_threads(settings: Json) -> dict[str, int]:
    """Give each count of threads that the cell has chosen, by the function of `tf.config.threading` that sets it."""
    return {setter: settings[axis] for axis, setter in _THREAD_SETTERS.items() if settings[axis] != "default"}


def apply_axes(settings: Json) -> None:
    """Apply the axes that need a call. The others are environment variables, which the worker starts with."""
    for setter, count in chosen_threads(settings).items():
        getattr(tf.config.threading, setter)(count)
    if settings["determinism"]:
        tf.config.experimental.enable_op_determinism()


def execute_eagerly() -> None:
    if tf.__version__.startswith("1."):  # it is the default from 2.0 on
        tf.compat.v1.enable_eager_execution()


def run_functions_eagerly() -> None:
    switch = getattr(tf.config, "run_functions_eagerly", None) or tf.config.experimental_run_functions_eagerly
    switch(True)


def apply_grappler(mode: ModeSpec) -> None:
    options = dict.fromkeys(mode.passes_off, False)
    if mode.disables_grappler:
        options["disable_meta_optimizer"] = True
    if options:
        tf.config.optimizer.set_experimental_options(options)
