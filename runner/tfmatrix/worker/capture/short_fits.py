"""Cut each `fit` to a couple of batches, so that a script soon comes to what follows its training."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import tensorflow as tf

from . import hooks

BATCHES = 2
_MOST_CHECKPOINTS = 5


class _StopEarly(tf.keras.callbacks.Callback):  # type: ignore[misc]
    """Ends training as EarlyStopping would. So the epoch still ends as usual, with validation and every callback."""

    def __init__(self) -> None:
        super().__init__()
        self.batches = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.batches += 1
        if self.batches >= BATCHES:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.stop_training = True


def _with_callback(given: Any, ours: _StopEarly, model: Any) -> Any:
    if isinstance(given, tf.keras.callbacks.CallbackList):  # Keras uses such a list as it is
        ours.set_model(model)
        given.append(ours)
        return given
    return [*tf.nest.flatten(given or []), ours]


def _cut_validation(arguments: dict[str, Any]) -> None:
    has_validation = arguments.get("validation_data") is not None or arguments.get("validation_split")
    steps = arguments.get("validation_steps")
    is_long = steps is None or (type(steps) is int and steps > BATCHES)
    if has_validation and is_long:
        arguments["validation_steps"] = BATCHES


def _fill_history(history: Any, first_epoch: int, epochs: int) -> None:
    """Repeat the one epoch's figures for the others, since scripts plot them against `range(epochs)`."""
    history.epoch = list(range(first_epoch, epochs))
    for values in history.history.values():
        values.extend(values[-1:] * (len(history.epoch) - len(values)))


def _write_later_checkpoints(callbacks: list[Any], history: Any, first_epoch: int, epochs: int) -> None:
    """A script may load the checkpoint of a later epoch by its name, most often that of the last."""
    logs = {name: values[-1] for name, values in history.history.items() if values}
    later = range(first_epoch + 1, epochs)
    for callback in callbacks:
        is_by_epoch = isinstance(callback, tf.keras.callbacks.ModelCheckpoint) and "{epoch" in str(callback.filepath)
        for epoch in later[-_MOST_CHECKPOINTS:] if is_by_epoch else ():
            callback.on_epoch_end(epoch, dict(logs))


def cut_fits(on_cut: Callable[[], None]) -> None:
    """For the rest of the process. `on_cut` is called as each `fit` starts."""
    signature = inspect.signature(tf.keras.Model.fit)

    def fit(original: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            call = signature.bind(model, *args, **kwargs)
        except TypeError:  # Keras itself shall say what is wrong with the call
            return original(model, *args, **kwargs)

        on_cut()
        arguments = call.arguments
        arguments["callbacks"] = _with_callback(arguments.get("callbacks"), _StopEarly(), model)
        _cut_validation(arguments)

        history = original(*call.args, **call.kwargs)
        epochs = arguments.get("initial_epoch", 0), arguments.get("epochs", 1)
        _fill_history(history, *epochs)
        if isinstance(arguments["callbacks"], list):
            _write_later_checkpoints(arguments["callbacks"], history, *epochs)
        return history

    hooks.replace(tf.keras.Model, "fit", fit)
