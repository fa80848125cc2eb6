"""The step that `fit` or `train_on_batch` was about to run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ...server.job import Job
from . import data
from .inlining import Inliner
from .openings import Opening
from .refusal import CannotCapture
from .step import Step

_PARTS = ("x", "y", "sample_weight")
_ALL_FROZEN = (
    "the model that is to be trained has no trainable weight; "
    "unlike Keras 2, Keras 3 heeds a `trainable = False` that comes after compile()"
)


def next_batch(batches: Any) -> Any:
    try:
        batch = next(batches)
    except (StopIteration, tf.errors.OutOfRangeError):
        raise CannotCapture("its data has no batch") from None
    return data.with_tensors(batch)


def _has_parts(batch: Any) -> bool:
    return type(batch) is tuple and len(batch) <= len(_PARTS)


def parts_of(batch: Any) -> dict[str, Any]:
    return dict(zip(_PARTS, batch)) if _has_parts(batch) else {"x": batch}


def flat_logs(logs: Any) -> dict[str, Any]:
    """Keras 3 nests some metrics in a dict, and flattens them before it shows them."""
    if not isinstance(logs, Mapping):
        return {}
    flat = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            flat.update(flat_logs(value))
        else:
            flat[str(name)] = value
    return flat


def _plain_train_function(model: Any) -> Any:
    """Have Keras make its train function of plain Python, which each mode then runs in its own way."""
    model.jit_compile = False
    model.run_eagerly = True
    if getattr(model, "_steps_per_execution", None) is not None:  # Keras 2 would loop in a graph
        model._steps_per_execution.assign(1)
    model.train_function = None
    model.make_train_function()
    return model.train_function


def take(job: Job, opening: Opening) -> Step:
    model = opening.model
    # Keras 2 raises if it is asked for the weights of a model that its first batch has yet to build.
    if model.built and model.weights and not model.trainable_weights:
        job.note(_ALL_FROZEN)

    batch = next_batch(opening.batches)
    has_parts = _has_parts(batch)
    given = parts_of(batch)

    is_traced = not (model.run_eagerly or tf.config.functions_run_eagerly())
    is_compiled = is_traced and bool(model.jit_compile)
    # Within `fit`, Keras 2 makes each layer as trainable as it was at compile(), which GANs rely on.
    trainable_state = model._get_trainable_state() if hasattr(model, "_set_trainable_state") else None
    train_function = _plain_train_function(model)
    model.reset_metrics()

    def train(frozen: Any) -> Any:
        return train_function(iter([frozen]))

    def run(frozen: dict[str, Any], inliner: Inliner) -> Any:
        if trainable_state is not None:
            model._set_trainable_state(trainable_state)
        parts = tuple(frozen.values()) if has_parts else frozen["x"]
        logs = inliner.compiled(train, parts) if is_compiled else train(parts)
        return {"metrics": data.outputs_in(flat_logs(logs))}

    return Step(given, run, code=model, is_traced=is_traced, is_compiled=is_compiled, model=model)
