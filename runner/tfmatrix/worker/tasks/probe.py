"""Find out what is really in effect in a cell, which is not always what was asked for."""

from __future__ import annotations

import ctypes
import os
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config

from ..server.job import Job
from ..shared import machine
from ..shared.wire import Json
from ..tf import settings


def _onednn_kernels_run() -> bool:
    """IsMklEnabled() is unreliable, so look at the graph that a convolution really runs."""
    convolve = tf.function(
        lambda x, w: tf.nn.conv2d(x + 1, w, [1, 1, 1, 1], "SAME") @ tf.ones((1, 8, 4, 4)), autograph=False
    )
    context.enable_run_metadata()
    convolve(tf.ones((1, 8, 8, 4)), tf.ones((3, 3, 4, 4)))
    metadata = context.export_run_metadata()
    graphs = [graph for function in metadata.function_graphs for graph in function.partition_graphs]
    return any(node.op.startswith("_Mkl") for graph in [*graphs, *metadata.partition_graphs] for node in graph.node)


def probe(job: Job) -> Json:
    os.environ["ONEDNN_VERBOSE"] = os.environ["DNNL_VERBOSE"] = "1"  # its first lines name the instruction set
    settings.apply(job.request, "graph")
    threading = tf.config.threading
    keras = sys.modules.get("tf_keras") or sys.modules.get("keras") or tf.keras
    facts = {
        "tensorflow": tf.__version__,
        "git_version": tf.version.GIT_VERSION,
        "compiler": tf.version.COMPILER_VERSION,
        "keras": getattr(keras, "__version__", ""),
        "numpy": np.__version__,
        "onednn": _onednn_kernels_run(),
        "determinism": getattr(config, "is_op_determinism_enabled", bool)(),
        "threads": threading.get_intra_op_parallelism_threads()
        or int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0))
        or machine.cores(),
        "inter_threads": threading.get_inter_op_parallelism_threads()
        or int(os.environ.get("TF_NUM_INTEROP_THREADS", 0))
        or machine.cores(),
    }
    ctypes.CDLL(None).fflush(None)
    return {"extra": facts}
