"""The graphs that a step really runs, after Grappler and oneDNN have rewritten them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from ..server.job import Job
from ..shared.wire import Json
from ..trial import Trial


def _of_functions(trial: Trial) -> list[Any]:
    context.context().enable_graph_collection()
    with contextlib.suppress(tf.errors.OpError):  # a rewrite that raises is the very one to show
        trial.run(0)
    # Graphs are handed over only after a call that succeeds.
    tf.function(lambda tfmatrix_flush: tfmatrix_flush, autograph=False)(tf.constant(0))
    metadata = context.export_run_metadata()
    graphs = [graph for function in metadata.function_graphs for graph in function.partition_graphs]
    return [graph for graph in graphs if all(node.name != "tfmatrix_flush" for node in graph.node)]


def _of_session(trial: Trial, session: Any) -> list[Any]:
    inputs, metadata = trial.begin(0, 1), tf.compat.v1.RunMetadata()
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    session.run = functools.partial(session.run, options=options, run_metadata=metadata)
    trial.call(inputs)
    return list(metadata.partition_graphs)


def _node(node: Any) -> Json:
    fused = [name.decode() for name in node.attr["fused_ops"].list.s] if "fused_ops" in node.attr else []
    return {"op": node.op, "fused": fused, "inputs": [name.split(":")[0] for name in node.input if name[0] != "^"]}


def read(job: Job) -> Json:
    trial = Trial(job, job.request["mode"], lambda case: dataclasses.replace(case, steps=1))
    trial.build()
    graphs = _of_session(trial, trial.session) if trial.session else _of_functions(trial)
    nodes: Json = {}
    for graph in sorted(graphs, key=lambda graph: len(graph.node)):  # where names clash, the largest graph has them
        nodes.update({node.name: _node(node) for node in graph.node})
    return {"extra": {"nodes": nodes}}
