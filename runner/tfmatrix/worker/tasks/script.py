"""Run a flat script as written: in a fresh interpreter, unseeded, once in each of two processes."""

from __future__ import annotations

import difflib
import importlib
import importlib.abc
import importlib.machinery
import json
import os
import sys
import types
from typing import Any

import numpy as np

from ..recording import arrays
from ..recording.recorder import Outputs, Recorder
from ..server.failure import CaseError
from ..server.job import Job
from ..shared.wire import Json


class _SettingsOnImport(importlib.abc.MetaPathFinder):
    """Applies the cell's settings right after the script imports TensorFlow, so what it sets before still counts."""

    def __init__(self, request: Json) -> None:
        self.request = request

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "tensorflow":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_set(module: Any) -> None:
            execute(module)
            importlib.import_module("..tf.settings", __package__).apply_cell(self.request["settings"])

        spec.loader.exec_module = execute_and_set
        return spec


def _execute(job: Job) -> dict[str, Any]:
    path = os.path.abspath(job.request["case"]["entry"])
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__, sys.argv = path, [path]
    sys.meta_path.insert(0, _SettingsOnImport(job.request))
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    try:
        exec(code, vars(module))
    except SystemExit as stop:
        if stop.code:
            raise CaseError(f"the script ended with exit status {stop.code!r}") from stop
    return vars(module)


def _outputs(job: Job, names: dict[str, Any]) -> Outputs:
    wanted = job.request["case"].get("outputs", [])
    for name in set(wanted) - names.keys():
        near = "".join(f"; did you mean {meant}?" for meant in difflib.get_close_matches(name, names, 1))
        raise CaseError(f"the script sets no top-level variable {name}, which `outputs` names{near}")
    from ..tf import outputs, variables

    found: Outputs = {"exit status": np.zeros((), np.int64)}
    for name, leaf in outputs.flatten({name: names[name] for name in wanted}, variables.Inventory({})).items():
        plain = isinstance(leaf, (np.ndarray, np.generic, int, float, complex, str, bytes))
        found[name] = None if leaf is None else arrays.as_array(leaf if plain else outputs.as_tensor(name, leaf))
    return found


def run_script(job: Job) -> Json:
    found, saved = _outputs(job, _execute(job)), job.folder / "first.json"
    if not saved.exists():
        saved.write_text(json.dumps({name: v if v is None else arrays.save(job, v) for name, v in found.items()}))
        return {"again": {}}
    recorder = Recorder(job.keep)
    recorder.add({name: s and arrays.load(job, s) for name, s in json.loads(saved.read_text()).items()})
    recorder.add(found)
    job.note("a script gets the weaker check: its inputs cannot be nudged, so the tolerance decides")
    return recorder.finish()
