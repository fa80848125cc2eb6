"""Keras on JAX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import jax
import numpy as np

from ..shared.scheme import Array
from .backend import Backend
from .variables import holding


class Jax(Backend):
    title = "JAX"
    compiles_fit = True  # `run_op_by_op` overrules it

    def version(self) -> str:
        return jax.__version__

    def run_op_by_op(self) -> None:
        jax.config.update("jax_disable_jit", True)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(function)

    def gradients(self, loss: Callable[[], Any], variables: Sequence[Any]) -> list[Any]:
        def of_values(values: list[Any]) -> Any:
            with holding(variables, values):
                return loss()

        return jax.grad(of_values)([variable.value for variable in variables])

    def observe(self, tensor: Any, receive: Callable[[Array], None]) -> None:
        jax.debug.callback(lambda value: receive(np.array(value)), tensor, ordered=True)

    def wait(self) -> None:
        jax.effects_barrier()


BACKEND = Jax()
