"""Load a case file."""

from __future__ import annotations

import dataclasses
import difflib
import importlib.util
import os
import sys
from typing import Any, Callable

from ..server.failure import CaseError
from ..server.job import Job

_KEYS = ("STEPS", "SAME", "WRAP", "OWN_WEIGHTS", "RESEED")


@dataclasses.dataclass(frozen=True)
class Case:
    step: Callable[..., Any]
    inputs: Callable[[], Any] = dict
    build: Callable[[], Any] | None = None
    reference: Callable[..., Any] | None = None
    steps: int = 1
    same: tuple[tuple[str, str], ...] = ()
    wrap: bool = True
    own_weights: bool = False
    reseed: bool = False
    namespace: dict[str, Any] = dataclasses.field(default_factory=dict)


def load_file(job: Job) -> Case:
    path = os.path.abspath(job.request["case"]["entry"])
    spec = importlib.util.spec_from_file_location("tfmatrix_case", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    names = vars(module)
    if not callable(names.get("step")):
        raise CaseError('the case has no step() function; list a flat script as { script = "…" } instead')
    for name in names.keys() - set(_KEYS):
        for meant in difflib.get_close_matches(name, set(_KEYS) - names.keys(), 1, 0.85):
            job.note(f"{name} means nothing to tfmatrix; did you mean {meant}?")
    steps, same = job.request["case"].get("steps") or names.get("STEPS", 1), names.get("SAME", ())
    if type(steps) is not int or steps < 1:
        raise CaseError(f"STEPS is {steps!r}; it must be a whole number of at least 1")
    if not all(isinstance(pair, (list, tuple)) and [type(name) for name in pair] == [str, str] for pair in same):
        raise CaseError('SAME must be a list of pairs of output names, such as [("autodiff", "formula")]')
    return Case(
        step=names["step"],
        inputs=names.get("inputs", dict),
        build=names.get("build"),
        reference=names.get("reference"),
        steps=steps,
        same=tuple((left, right) for left, right in same),
        wrap=bool(names.get("WRAP", True)),
        own_weights=bool(names.get("OWN_WEIGHTS")),
        reseed=bool(names.get("RESEED")),
        namespace=names,
    )
