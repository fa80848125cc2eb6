"""Keras on PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch

from ..shared.messages import Json
from ..shared.scheme import Array
from .backend import Backend, as_numpy


class Torch(Backend):
    title = "PyTorch"
    compiles_fit = False

    def version(self) -> str:
        return str(torch.__version__)

    def apply_axes(self, settings: Json) -> None:
        if settings["threads"] != "default":
            torch.set_num_threads(settings["threads"])
        if settings["inter_threads"] != "default":
            torch.set_num_interop_threads(settings["inter_threads"])
        if settings["determinism"]:
            torch.use_deterministic_algorithms(True)

    def in_effect(self) -> Json:
        return {
            "determinism": torch.are_deterministic_algorithms_enabled(),
            "threads": torch.get_num_threads(),
            "inter_threads": torch.get_num_interop_threads(),
        }

    def gradients(self, loss: Callable[[], Any], variables: Sequence[Any]) -> list[Any]:
        return list(torch.autograd.grad(loss(), [variable.value for variable in variables], allow_unused=True))

    def observe(self, tensor: Any, receive: Callable[[Array], None]) -> None:
        if tensor.device.type != "meta":  # where Keras works out shapes
            receive(as_numpy(tensor))


BACKEND = Torch()
