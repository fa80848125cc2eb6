"""Load a Python file that has a step()."""

from __future__ import annotations

import difflib
import importlib.util
import os
import sys
from typing import Any

from ..server.failure import CaseError
from ..server.job import Job
from .case import Case

_CONSTANTS = {"STEPS", "SAME", "WRAP", "OWN_WEIGHTS", "RESEED"}
_LIKELY_A_TYPO = 0.85  # as difflib measures likeness


def _import(entry: str) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location("tfmatrix_case", os.path.abspath(entry))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return vars(module)


def _note_typos(job: Job, names: dict[str, Any]) -> None:
    unset = _CONSTANTS - names.keys()
    for name in names.keys() - _CONSTANTS:
        for meant in difflib.get_close_matches(name, unset, n=1, cutoff=_LIKELY_A_TYPO):
            job.note(f"{name} means nothing to tfmatrix; did you mean {meant}?")


def _steps(job: Job, names: dict[str, Any]) -> int:
    steps = job.case.options.get("steps") or names.get("STEPS", 1)
    if type(steps) is not int or steps < 1:
        raise CaseError(f"STEPS is {steps!r}; it must be a whole number of at least 1")
    return steps


def _same_pairs(names: dict[str, Any]) -> list[list[str]]:
    pairs = []
    for pair in names.get("SAME", ()):
        if not isinstance(pair, (list, tuple)) or list(map(type, pair)) != [str, str]:
            raise CaseError('SAME must be a list of pairs of output names, such as [("autodiff", "formula")]')
        pairs.append(list(pair))
    return pairs


def load(job: Job) -> Case:
    names = _import(job.case.entry)
    if not callable(names.get("step")):
        raise CaseError('the case has no step() function; list a flat script as { script = "…" } instead')
    _note_typos(job, names)

    return Case(
        step=names["step"],
        inputs=names.get("inputs", dict),
        build=names.get("build"),
        reference=names.get("reference"),
        steps=_steps(job, names),
        same=_same_pairs(names),
        wrap=bool(names.get("WRAP", True)),
        own_weights=bool(names.get("OWN_WEIGHTS")),
        reseed=bool(names.get("RESEED")),
        namespace=names,
    )
