"""Run one TensorFlow step across versions, settings and CPUs, and tell round-off from a fault."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tfmatrix.errors import Problem as Error

if TYPE_CHECKING:
    from tfmatrix.public import Results, Upgrade, check, compare, load, run

__all__ = ["Error", "Results", "Upgrade", "check", "compare", "load", "run"]

if sys.platform == "win32":
    raise SystemExit("tfmatrix runs on Linux and macOS. On Windows, run it in WSL, which `wsl --install` sets up.")


def __getattr__(name: str) -> Any:
    """Import the functions only when they are used, which keeps every command's start quick."""
    if name in __all__:
        return getattr(importlib.import_module("tfmatrix.public"), name)
    raise AttributeError(f"module 'tfmatrix' has no attribute {name!r}")
