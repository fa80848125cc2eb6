"""Turn a bare interpreter (`python -S`) into the cell's environment, and import TensorFlow."""

from __future__ import annotations

import gc
import importlib
import os
import site
import sys
from typing import Any

from ..shared import messages

_USUAL_TASKS = (messages.Probe, messages.Describe, messages.Freeze, messages.RunArm)


def _hide_plugins_outside(packages: str) -> None:
    """TensorFlow's import looks for plugins, such as tensorflow-metal, in the base Python's packages, even under -S."""
    exists = os.path.exists

    def exists_for_cell(path: Any) -> bool:
        is_plugin_folder = isinstance(path, str) and path.endswith("tensorflow-plugins")
        if is_plugin_folder and not os.path.realpath(path).startswith(os.path.realpath(packages)):
            return False
        return exists(path)

    os.path.exists = exists_for_cell


def hide_triton() -> None:
    """PyTorch brings Triton for GPUs. Its LLVM clashes with TensorFlow's, and loading both aborts the process."""
    if os.environ.get("KERAS_BACKEND") == "torch":
        sys.modules["triton"] = None  # type: ignore[assignment]


def use_environment() -> None:
    """Make the lock's packages, and no others, importable."""
    packages = os.environ["TFMATRIX_SITE"]
    site.addsitedir(packages)
    site.getusersitepackages()  # old TensorFlow reads site.USER_SITE, which -S leaves unset
    _hide_plugins_outside(packages)
    hide_triton()
    site.setquit()  # scripts call exit()
    os.environ["PYTHONPATH"] = packages  # for a case that starts Python itself


def import_tensorflow() -> None:
    """Import all that arms share. No op may run here: a process with thread pools cannot fork."""
    gc.disable()
    for task in _USUAL_TASKS:
        importlib.import_module(f"..tasks.{task.module}", __package__)
    importlib.import_module("..preloaded", __package__)

    from ..shared import scheme  # it needs numpy, which only the cell's environment has

    scheme.signs()

    gc.freeze()  # or each arm's first collection would copy every page that it shares with its parent
    gc.set_threshold(50_000, 20, 20)
    gc.enable()
