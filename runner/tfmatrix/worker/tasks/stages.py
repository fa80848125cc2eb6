"""Run the first step op by op, and record what each stage of it gives, in the order in which that happens."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, Callable

import tensorflow as tf

from ..capture import hooks, optimizer_calls
from ..loaders.case import Case
from ..recording import arrays
from ..recording.recorder import Outputs, Recorder
from ..server.failure import Unsupported
from ..server.job import Job
from ..shared import names, scheme
from ..shared.messages import FollowStages, Json, Observation, Recording
from ..shared.scheme import Array
from ..shared.stages import Stage
from ..tf import layer_calls, outputs
from ..tf.wrappers import unwrap
from ..trial import Trial
from . import arm

_INDICES = " indices"


def _is_eager_tensor(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and hasattr(value, "numpy")


def _without_masked_steps(tensor: Any) -> Array:
    """What a layer gives at a step that its mask excludes counts for nothing, and differs between versions of Keras."""
    values = arrays.as_array(tensor)
    mask: Any = getattr(tensor, "_keras_mask", None)
    if not _is_eager_tensor(mask) or tuple(mask.shape) != values.shape[: mask.shape.rank] or values.dtype.kind == "O":
        return values
    kept = values.copy()
    kept[~mask.numpy().astype(bool)] = 0
    return kept


def _clock() -> int:
    """Eager tensors are numbered as they are made, so a number tells in which stage one was."""
    return tf.identity(False)._id


class _Events:
    """What one run has given so far."""

    def __init__(self) -> None:
        self.listed: list[Json] = []
        self.values: Outputs = {}
        self.gradients: dict[str, Array] = {}  # as the optimizers got them
        self.optimizers: list[Any] = []  # those that have made an update
        self.is_over = False  # whether a second step has begun
        self.began: dict[Stage, int] = {}  # by the clock
        self._counts: collections.Counter[str] = collections.Counter()
        self._end_of_last_update = 0

    def add(self, stage: Stage, kind: str, label: str, value: Any, **more: Any) -> None:
        if self.is_over:
            return
        self._counts[f"{kind}/{label}"] += 1
        name = names.of_call(f"{kind}/{label}", self._counts[f"{kind}/{label}"])
        if kind == "variable":
            name = names.of_variable(label)
        if name not in self.values:
            self.values[name] = None if value is None else arrays.as_array(value)
            self.listed.append({"name": name, "stage": stage.value, "kind": kind, "label": label, **more})

    def end_update(self) -> None:
        self._end_of_last_update = len(self.listed)

    def end_first_step(self) -> None:
        """Forget what the second step has added, which was only now seen to be one."""
        if not self.is_over:
            del self.listed[self._end_of_last_update :]
            self.values = {event["name"]: self.values[event["name"]] for event in self.listed}
        self.is_over = True


class _StagedTrial(Trial):
    def __init__(self, job: Job, task: FollowStages) -> None:
        self.events = _Events()
        self.stage = Stage.LOADING  # an exception leaves it at the stage that raised
        self.is_inside_stage = False  # or else the last of its calls has returned
        self._task = task
        self._nudge = 0
        self._is_in_step = False
        self._models_heard: set[int] = set()

        layer_calls.intercept(self._layer)
        hooks.replace(tf.keras.losses.Loss, "__call__", self._loss)
        hooks.replace(tf.GradientTape, "gradient", self._gradient)
        optimizer_calls.intercept(self._update)
        super().__init__(job, self._adapt)

    def _adapt(self, case: Case) -> Case:
        def step(*model: Any, **tensors: Any) -> Any:
            returned = case.step(*model, **tensors)
            self._note_returned(returned)
            return returned

        return dataclasses.replace(case, step=step, steps=1)

    def begin(self, nudge: int, units: int) -> dict[str, Array]:
        self._nudge = nudge
        return super().begin(nudge, units)

    def call(self, inputs: dict[str, Array]) -> Outputs:
        self.events = _Events()
        self.stage = Stage.FORWARD if self.case.wrap else Stage.LOADING  # fit() has work to do before its first layer
        self._hear_train_steps()
        self._is_in_step = True
        returned = super().call(inputs)
        self._is_in_step = False

        for path, value in self.variables().values.items():
            self.events.add(Stage.UPDATE, "variable", path, value)
        for name, output in returned.items():  # a script's supervisor adds some
            if not any(event["label"] == name for event in self.events.listed):
                self.events.add(self._stage_of(name, made_at=None), "output", name, output)
        return returned

    @property
    def _is_listening(self) -> bool:
        return self._is_in_step and tf.executing_eagerly() and not self.events.is_over

    @contextlib.contextmanager
    def _within(self, stage: Stage) -> Iterator[None]:
        was_inside = self.is_inside_stage
        self.stage = stage
        self.is_inside_stage = True
        self.events.began.setdefault(stage, _clock())
        yield
        self.is_inside_stage = was_inside

    def _paths_of(self, variables: list[Any]) -> list[str | None]:
        paths = {id(known): path for path, known in self._current_inventory().variables.items()}
        return [paths.get(id(unwrap(variable))) for variable in variables]

    # ---- The hooks

    def _layer(self, original: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_listening:
            return original(layer, *args, **kwargs)
        if not self.is_inside_stage:
            self.stage = Stage.FORWARD

        path = next((path for path, known in self.inventory.layers.items() if known is layer), None)
        if not path or isinstance(layer, tf.keras.Model):
            return original(layer, *args, **kwargs)
        self._note_first_tensor("input", path, args)
        output = original(layer, *args, **kwargs)
        self._note_first_tensor("layer", path, output)
        return output

    def _note_first_tensor(self, kind: str, layer: str, nested: Any) -> None:
        tensors = [value for value in tf.nest.flatten(nested) if _is_eager_tensor(value)]
        if tensors:
            self.events.add(Stage.FORWARD, kind, layer, _without_masked_steps(tensors[0]))

    def _loss(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_listening:
            return original(*args, **kwargs)
        with self._within(Stage.LOSS):
            return original(*args, **kwargs)

    def _gradient(self, original: Any, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_listening or (self.stage is Stage.GRADIENTS and self.is_inside_stage):
            return original(tape, target, sources, *args, **kwargs)

        for tensor in filter(_is_eager_tensor, tf.nest.flatten(target)):
            if not tensor.shape.rank:
                self.events.began.setdefault(Stage.LOSS, tensor._id)
            self.events.add(Stage.FORWARD if tensor.shape.rank else Stage.LOSS, "target", "", tensor)
        with self._within(Stage.GRADIENTS):
            gradients = original(tape, target, sources, *args, **kwargs)

        for path, gradient in zip(self._paths_of(tf.nest.flatten(sources)), tf.nest.flatten(gradients)):
            if isinstance(gradient, (tf.Tensor, tf.IndexedSlices)):
                with tape.stop_recording() if tape._recording else contextlib.nullcontext():
                    dense = tf.convert_to_tensor(gradient)
                self.events.add(Stage.GRADIENTS, "gradient", path or "an input", dense)
        return gradients

    def _update(self, optimizer: Any, gradients: list[Any], variables: list[Any], apply: Callable[[Any], Any]) -> Any:
        if self._is_listening and any(optimizer is known for known in self.events.optimizers):
            self.events.end_first_step()
        if not self._is_listening:
            return apply(gradients)

        self.events.optimizers.append(optimizer)
        paths = self._paths_of(variables)
        for path, gradient in zip(paths, gradients):
            if path and gradient is not None:
                self.events.add(Stage.GRADIENTS, "applied", path, tf.convert_to_tensor(gradient))
        keys = [f"{len(self.events.optimizers)}/{path}" if path else "" for path in paths]
        given = [self._gradient_to_give(key, gradient) for key, gradient in zip(keys, gradients)]
        with self._within(Stage.UPDATE):
            result = apply(given)

        name = type(optimizer).__name__
        for path, variable, gradient in zip(paths, variables, gradients):
            if path:
                is_sparse = isinstance(gradient, tf.IndexedSlices)
                self.events.add(Stage.UPDATE, "variable", path, unwrap(variable), optimizer=name, is_sparse=is_sparse)
        self.events.end_update()
        return result

    def _gradient_to_give(self, key: str, own: Any) -> Any:
        if own is None or not key:
            return own

        gradient = own
        if key in self._task.gradients:
            values = arrays.load(self.job, self._task.gradients[key])
            gradient = tf.constant(scheme.nudge(values, self._nudge, self.units))
        if key + _INDICES in self._task.gradients:
            indices = tf.constant(arrays.load(self.job, self._task.gradients[key + _INDICES]))
            gradient = tf.IndexedSlices(gradient, indices, tf.shape(tf.convert_to_tensor(own)))
        if self._task.makes_dense:
            gradient = tf.convert_to_tensor(gradient)

        if isinstance(gradient, tf.IndexedSlices):
            self.events.gradients[key] = arrays.as_array(gradient.values)
            self.events.gradients[key + _INDICES] = arrays.as_array(gradient.indices)
        else:
            self.events.gradients[key] = arrays.as_array(gradient)
        return gradient

    def _hear_train_steps(self) -> None:
        """What a `train_step` returns is what `fit` reports, and that need not be the loss that it trains on."""
        for model in self.inventory.layers.values():
            if isinstance(model, tf.keras.Model) and id(model) not in self._models_heard:
                self._models_heard.add(id(model))
                object.__setattr__(model, "train_step", functools.partial(self._train_step, model.train_step))

    def _train_step(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        logs = original(*args, **kwargs)
        if self._is_listening and isinstance(logs, Mapping):
            for name, value in logs.items():
                if _is_eager_tensor(value):
                    self.events.add(Stage.LOSS, "reported", str(name), value)
            self.events.end_update()
        return logs

    # ---- What the step returns

    def _note_returned(self, returned: Any) -> None:
        for name, leaf in outputs.flatten(returned, self._current_inventory()).items():
            made_at = leaf._id if _is_eager_tensor(leaf) else None
            value = None if leaf is None else outputs.as_tensor(name, leaf)
            self.events.add(self._stage_of(name, made_at), "output", name, value)

    def _stage_of(self, output: str, made_at: int | None) -> Stage:
        """An output belongs to the last stage that had begun when it was made. A plain number is taken as reported."""
        began = self.events.began
        if "loss" in output.lower() or (made_at is None and Stage.UPDATE in began):
            return Stage.LOSS
        for stage in (Stage.UPDATE, Stage.GRADIENTS, Stage.LOSS):
            if stage in began and (made_at is None or made_at >= began[stage]):
                return stage
        return Stage.FORWARD


def _record(trial: _StagedTrial) -> Recording:
    recorder = Recorder(arm.keeping_sketches_only(trial.job), trial.job.scheme)
    listed = None
    for nudge in arm.runs_for(trial.job.fixture):
        trial.run(nudge)
        listed = listed or trial.events.listed
        recorder.add(trial.events.values, {names.of_variable(path): value for path, value in trial.before_run.items()})
    return Recording(**recorder.finish(), extra={"events": listed})


def run(job: Job, task: FollowStages) -> Recording | Observation:
    trial = None
    try:
        trial = _StagedTrial(job, task)
        trial.build()
        if not task.hands_back_gradients:
            return _record(trial)
        trial.run(0)
    except Unsupported:
        raise
    except Exception:
        if trial is None:
            return Observation({"stopped_in": Stage.LOADING.value, "is_inside": True})
        return Observation({"stopped_in": trial.stage.value, "is_inside": trial.is_inside_stage})

    stored = arrays.save_all(job, trial.events.gradients)
    return Observation({"gradients": {key: dataclasses.asdict(array) for key, array in stored.items()}})
