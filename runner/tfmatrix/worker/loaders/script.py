"""A flat script as a case. Its step runs the whole file, and returns the variables that `outputs` names."""

from __future__ import annotations

import difflib
import functools
import importlib.abc
import importlib.machinery
import os
import sys
import types
from typing import Any

from ..server import exits
from ..server.failure import CaseError
from ..server.job import Job
from ..shared.messages import Json
from .case import Case


class _SettingsOnImport(importlib.abc.MetaPathFinder):
    """Applies the cell's settings right after the script imports TensorFlow, so what it sets before still counts."""

    def __init__(self, settings: Json) -> None:
        self._settings = settings

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "tensorflow":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_apply(module: Any) -> None:
            execute(module)
            from ..tf import settings

            settings.apply_axes(self._settings)

        spec.loader.exec_module = execute_and_apply
        return spec


def _execute(job: Job) -> dict[str, Any]:
    """Run the script as `python` would, and return its top level."""
    path = os.path.abspath(job.case.entry)
    module = types.ModuleType("__main__")
    module.__file__ = path
    sys.modules["__main__"] = module
    sys.argv = [path, *job.case.options.get("args", [])]
    sys.meta_path.insert(0, _SettingsOnImport(job.request.settings))

    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    with exits.as_failures():
        exec(code, vars(module))
    return vars(module)


def _step(job: Job) -> dict[str, Any]:
    names = _execute(job)
    found = {}
    for name in job.case.options.get("outputs", []):
        if name not in names:
            message = f"the script sets no top-level variable {name}, which `outputs` names"
            for meant in difflib.get_close_matches(name, names, n=1):
                message += f"; did you mean {meant}?"
            raise CaseError(message)
        found[name] = names[name]
    return found


def load(job: Job) -> Case:
    return Case(step=functools.partial(_step, job))
