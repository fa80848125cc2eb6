"""Report the graphs that a step really runs, after Grappler and oneDNN have rewritten them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from ..loaders.case import Case
from ..runners.session import SessionRunner
from ..server.job import Job
from ..shared.messages import Json, Observation, ReadGraphs
from ..trial import Trial


def _flush(tfmatrix_flush: Any) -> Any:
    """Does nothing. The name of its argument marks its graph."""
    return tfmatrix_flush


def _of_functions(trial: Trial) -> list[Any]:
    context.context().enable_graph_collection()
    with contextlib.suppress(tf.errors.OpError):  # a rewrite that raises is the very one to show
        trial.run(0)
    # Graphs are handed over only after a call that succeeds.
    tf.function(_flush, autograph=False)(tf.constant(0))

    graphs = []
    for function in context.export_run_metadata().function_graphs:
        for graph in function.partition_graphs:
            if all(node.name != "tfmatrix_flush" for node in graph.node):
                graphs.append(graph)
    return graphs


def _of_session(trial: Trial, session: Any) -> list[Any]:
    inputs = trial.begin(0, 1)
    metadata = tf.compat.v1.RunMetadata()
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    session.run = functools.partial(session.run, options=options, run_metadata=metadata)
    trial.call(inputs)
    return list(metadata.partition_graphs)


def _describe_node(node: Any) -> Json:
    fused = []
    if "fused_ops" in node.attr:
        fused = [name.decode() for name in node.attr["fused_ops"].list.s]
    # An input reads "node:output", or "^node" if it only orders the two.
    inputs = [name.split(":")[0] for name in node.input if not name.startswith("^")]
    return {"op": node.op, "fused": fused, "inputs": inputs}


def _one_step(case: Case) -> Case:
    return dataclasses.replace(case, steps=1)


def run(job: Job, task: ReadGraphs) -> Observation:
    trial = Trial(job, _one_step)
    trial.build()
    if isinstance(trial.runner, SessionRunner):
        graphs = _of_session(trial, trial.runner.session)
    else:
        graphs = _of_functions(trial)

    nodes = {}
    for graph in sorted(graphs, key=lambda graph: len(graph.node)):  # where names clash, the largest graph has them
        for node in graph.node:
            nodes[node.name] = _describe_node(node)
    return Observation({"nodes": nodes})
