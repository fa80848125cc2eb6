"""The settings that take effect after the import and before the first op."""

from __future__ import annotations

import tensorflow as tf

from ..shared.wire import Json


def apply_cell(asked: Json) -> None:
    if asked["threads"] != "default":
        tf.config.threading.set_intra_op_parallelism_threads(asked["threads"])
    if asked["inter_threads"] != "default":
        tf.config.threading.set_inter_op_parallelism_threads(asked["inter_threads"])
    if asked["determinism"]:
        tf.config.experimental.enable_op_determinism()


def apply(request: Json, mode: str) -> None:
    if mode == "session":
        tf.compat.v1.disable_eager_execution()
        tf.compat.v1.enable_resource_variables()
    elif tf.__version__.startswith("1."):
        tf.compat.v1.enable_eager_execution()
    apply_cell(request["settings"])
    off = dict.fromkeys(request.get("passes_off", ()), False)
    if mode == "graph-no-grappler":
        off["disable_meta_optimizer"] = True
    if off:
        tf.config.optimizer.set_experimental_options(off)
