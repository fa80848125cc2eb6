"""What we need of a back end beyond Keras's own API. Each is a module of this folder that has a `BACKEND`."""

from __future__ import annotations

import abc
import functools
import importlib
from collections.abc import Sequence
from typing import Any, Callable, ClassVar

import numpy as np
import tensorflow as tf

from ..shared.messages import Json
from ..shared.scheme import Array


class Backend(abc.ABC):
    title: ClassVar[str]
    compiles_fit: ClassVar[bool]  # what `jit_compile` is to be for a captured step

    @abc.abstractmethod
    def version(self) -> str: ...

    def apply_axes(self, settings: Json) -> None:  # noqa: B027 - it is optional
        """Apply the cell's settings. The plan has left only those that the back end has."""

    def in_effect(self) -> Json:
        return {}

    def run_op_by_op(self) -> None:  # noqa: B027
        """Keep Keras and the case from compiling anything, for the rest of the process."""

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile a function that takes and returns nothing but lists and dicts of tensors."""
        raise NotImplementedError("the plan gives this back end no mode that compiles")

    @abc.abstractmethod
    def gradients(self, loss: Callable[[], Any], variables: Sequence[Any]) -> list[Any]:
        """Differentiate `loss()` by Keras variables."""

    @abc.abstractmethod
    def observe(self, tensor: Any, receive: Callable[[Array], None]) -> None:
        """Have `receive` get a tensor's value whenever it is computed, in a gradient or a compiled function too."""

    def wait(self) -> None:  # noqa: B027
        """Return when all that was observed has been received."""


def name_in_use() -> str:
    """Name the back end, or give nothing if it is TensorFlow."""
    name = tf.keras.backend.backend()
    return "" if name == "tensorflow" else name


@functools.lru_cache(maxsize=None)
def in_use() -> Backend:
    return importlib.import_module(f".on_{name_in_use()}", __package__).BACKEND


def keep_whole_tracebacks() -> None:
    """Keras takes TensorFlow's frames out of a traceback, and those show that the code needs TensorFlow."""
    if name_in_use():
        tf.keras.config.disable_traceback_filtering()


def as_numpy(tensor: Any) -> Array:
    return np.array(tf.keras.ops.convert_to_numpy(tensor))
