"""Find out what is really in effect in a cell, which is not always what was asked for."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config

from ..keras_backends import backend
from ..server.job import Job
from ..shared import machine
from ..shared.messages import Json, Observation, Probe
from ..tf import settings


def _convolve(image: Any, kernel: Any) -> Any:
    return tf.nn.conv2d(image + 1, kernel, [1, 1, 1, 1], "SAME") @ tf.ones((1, 8, 4, 4))


def _onednn_kernels_run() -> bool:
    """IsMklEnabled() is unreliable, so look at the graph that a convolution really runs."""
    convolve = tf.function(_convolve, autograph=False)
    context.enable_run_metadata()
    convolve(tf.ones((1, 8, 8, 4)), tf.ones((3, 3, 4, 4)))
    metadata = context.export_run_metadata()

    graphs = list(metadata.partition_graphs)
    for function in metadata.function_graphs:
        graphs.extend(function.partition_graphs)
    for graph in graphs:
        if any(node.op.startswith("_Mkl") for node in graph.node):
            return True
    return False


def _is_deterministic() -> bool:
    return hasattr(config, "is_op_determinism_enabled") and config.is_op_determinism_enabled()


def _threads(configured: int, variable: str) -> int:
    """TensorFlow takes the first of these that is not 0."""
    return configured or int(os.environ.get(variable, 0)) or machine.cores()


def _of_other_backend(job: Job) -> Json:
    other = backend.in_use()
    other.apply_axes(job.request.settings)
    return {"keras_backend": backend.name_in_use(), "keras_backend_version": other.version(), **other.in_effect()}


def run(job: Job, task: Probe) -> Observation:
    # The first lines of oneDNN's log name the instruction set.
    os.environ.update(ONEDNN_VERBOSE="1", DNNL_VERBOSE="1")
    settings.execute_eagerly()
    settings.apply_axes(job.request.settings)

    keras = sys.modules.get("tf_keras") or sys.modules.get("keras") or tf.keras
    versions = {
        "tensorflow": tf.__version__,
        "git_version": tf.version.GIT_VERSION,
        "compiler": tf.version.COMPILER_VERSION,
        "keras": getattr(keras, "__version__", ""),
        "numpy": np.__version__,
    }
    if backend.name_in_use():
        return Observation({**versions, **_of_other_backend(job)})

    in_effect = {
        **versions,
        "devices": sorted({device.device_type for device in config.list_physical_devices()}),
        "onednn": _onednn_kernels_run(),
        "determinism": _is_deterministic(),
        "threads": _threads(tf.config.threading.get_intra_op_parallelism_threads(), "TF_NUM_INTRAOP_THREADS"),
        "inter_threads": _threads(tf.config.threading.get_inter_op_parallelism_threads(), "TF_NUM_INTEROP_THREADS"),
    }

    ctypes.CDLL(None).fflush(None)  # oneDNN logs through C's buffers, which the job's exit would drop
    return Observation(in_effect)
