"""The case, cell and modes that `bisect` works on, with or without a matrix file."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import support
from tfmatrix.plan.cases import BUILT_IN, SCRIPT, Case, find_cases
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.matching import parse_selector
from tfmatrix.plan.matrix import Matrix, plan
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.plan.schema import MODES, CaseTable, Config, Grid, NamedAxes


def checked_version(text: str, flag: str) -> str:
    try:
        table = NamedAxes.model_validate({"tensorflow": text}).tensorflow
    except ValidationError:
        raise Problem(f"{flag} {text} is not a version; write its numbers, as in 2.18.1, or nightly") from None
    return table.version  # type: ignore[union-attr]


def _known_case(name: str, matrix: Matrix) -> Case | None:
    def is_named(case: Case) -> bool:
        file = case.files.get(case.entry)
        return name == case.name or bool(file and os.path.isfile(name) and file.samefile(name))

    return next(filter(is_named, matrix.cases), None)


def _case_table(name: str, known: Sequence[str]) -> CaseTable:
    if name in BUILT_IN:
        return CaseTable.model_validate({"case": name})
    if not os.path.exists(name):
        advice = nearest(name, [*known, *BUILT_IN, *map(str, Path(name).parent.glob("*.py"))])
        raise Problem(f"{name} is no file and no built-in case; {advice}")
    return CaseTable.model_validate({"case" if name.endswith(".py") else "model": os.path.abspath(name)})


def _axes(pairs: Sequence[str], matrix: Matrix | None, inherit: bool) -> dict[str, Any]:
    given = {}
    for axis, values in parse_selector(pairs).items():
        if axis == "tensorflow":
            raise Problem("--cell tensorflow=… does not go with bisect; --old and --new give the versions")
        if values[1:]:
            raise Problem(f"--cell gives {axis} twice; bisect works in one cell, so give it once")
        given[axis] = values[0]
    picks = [f"{axis}={given.pop(axis)}" for axis in ("name", "id") if axis in given]
    if picks and not matrix:
        raise Problem(f"--cell {picks[0]} needs a matrix file; name it with --matrix")
    if not matrix or not (picks or inherit):
        return given
    parent = matrix.pick_cells(picks)[0] if picks else matrix.baseline
    dropped = {"tensorflow", "keras", "python", *(("host", "platform") if given.keys() & {"host", "platform"} else ())}
    return {axis: value for axis, value in parent.axes.items() if axis not in dropped} | given


def planned(name: str, old: str, pairs: Sequence[str], matrix: Matrix | None, platform: str) -> Matrix:
    """A matrix of one case and one cell, at the old release. A case of the user's matrix starts from its baseline."""
    known = _known_case(name, matrix) if matrix else None
    try:
        grid = Grid.model_validate({**_axes(pairs, matrix, bool(known)), "tensorflow": old})
    except ValidationError as error:
        raise Problem(f"--cell {explain_invalid(error)}") from None
    cases = [] if known else [_case_table(name, [case.name for case in matrix.cases] if matrix else [])]
    own = {"cases": cases, "matrix": grid, "baseline": None, "cell": [], "accept": []}
    config = matrix.config.model_copy(update=own) if matrix else Config.model_validate(own)
    folder = matrix.folder if matrix else Path.cwd()
    try:
        single = plan(config.model_copy(update={"cases": []}), folder, platform)
    except Problem as problem:  # its advice is about matrix files
        reason = str(problem).removeprefix("the baseline cannot exist: ").partition("; set `baseline`")[0]
        raise Problem(f"--old {old} cannot run in this cell: {reason}") from None
    return dataclasses.replace(single, cases=[known] if known else find_cases(config, folder))


def at_release(cell: Cell, version: str, pins_python: bool) -> Cell:
    python = cell.environment.python if pins_python else support.default_python(version)
    environment = dataclasses.replace(cell.environment, tensorflow=version, version=version, python=python)
    return dataclasses.replace(cell, environment=environment)


def modes_of(case: Case, mode: str | None) -> tuple[str, ...]:
    """The case's first mode, which the others are held against, and then those to follow."""
    if mode is None:
        return tuple(each for each in case.modes if not case.why_no_mode(each))
    known = (SCRIPT,) if case.kind == SCRIPT else MODES
    if mode not in known:
        raise Problem(f"--mode {mode} is unknown; {nearest(mode, known)}")
    if reason := case.why_no_mode(mode):
        raise Problem(f"--mode {mode} does not go with {case.name}: {reason}")
    return tuple(dict.fromkeys((case.modes[0], mode)))
