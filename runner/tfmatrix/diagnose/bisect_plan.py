"""Plan the case, cell and modes that `bisect` works on, with or without a matrix file."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import kinds, modes, starter, support
from tfmatrix.plan.axes import AXES, DEFAULT, PYTHON, TENSORFLOW
from tfmatrix.plan.cases import BUILT_IN, Case, find_cases
from tfmatrix.plan.cells import ID, NAME, Cell
from tfmatrix.plan.expand import ImpossibleBaseline
from tfmatrix.plan.matching import parse_selector
from tfmatrix.plan.matrix import Matrix, plan
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.plan.schema import CaseTable, Config, Grid, NamedAxes


@dataclass(frozen=True, kw_only=True)
class BisectPlan:
    matrix: Matrix  # of one case and one cell, at the old release
    old: str
    new: str
    holds_python: bool  # whether every release gets the cell's Python, and not its own usual one

    @property
    def case(self) -> Case:
        return self.matrix.cases[0]

    def cell_at(self, version: str) -> Cell:
        cell = self.matrix.baseline
        python = cell.environment.python if self.holds_python else support.default_python(version)
        environment = dataclasses.replace(cell.environment, tensorflow=version, version=version, python=python)
        return dataclasses.replace(cell, environment=environment)


def planned(case: str, *, old: str, new: str, cells: Sequence[str], matrix: Matrix | None, platform: str) -> BisectPlan:
    """Check the request, and plan it. A case of the user's matrix starts from that matrix's baseline."""
    old = _checked_version(old, "--old")
    new = _checked_version(new, "--new")

    known = _case_in(matrix, case)
    given = _given_axes(cells)
    grid = _grid(old, _with_inherited_axes(given, matrix, from_baseline=known is not None))

    tables = [] if known else [_case_table(case, matrix)]
    config = _config(tables, grid, matrix)
    folder = matrix.folder if matrix else Path.cwd()

    # The cell is planned without the case, so that an error in the case is not blamed on --old.
    single = _one_cell(config, folder, platform, old)
    cases = [known] if known else find_cases(config, folder)

    holds_python = given.get(PYTHON.name, DEFAULT) != DEFAULT
    return BisectPlan(matrix=dataclasses.replace(single, cases=cases), old=old, new=new, holds_python=holds_python)


def _checked_version(text: str, flag: str) -> str:
    try:
        table = NamedAxes.model_validate({TENSORFLOW.name: text}).tensorflow
    except ValidationError:
        raise Problem(f"{flag} {text} is not a version; write its numbers, as in 2.18.1, or nightly") from None

    assert table and table.version, "a string is always read as a version"
    return table.version


# ---- The case


def _case_in(matrix: Matrix | None, name: str) -> Case | None:
    """Find the case of the user's matrix that has this name, or this file."""
    if matrix is None:
        return None

    for case in matrix.cases:
        file = case.files.get(case.entry)
        if name == case.name or (file and os.path.isfile(name) and file.samefile(name)):
            return case
    return None


def _case_table(name: str, matrix: Matrix | None) -> CaseTable:
    """Write the entry that a matrix file would have for this case."""
    if name in BUILT_IN:
        return CaseTable.model_validate({kinds.CASE.name: name})

    if not os.path.exists(name):
        in_matrix = [case.name for case in matrix.cases] if matrix else []
        beside = map(str, Path(name).parent.glob("*.py"))
        raise Problem(f"{name} is no file and no built-in case; {nearest(name, [*in_matrix, *BUILT_IN, *beside])}")

    kind = starter.entry_for(Path(name)).kind
    return CaseTable.model_validate({kind.name: os.path.abspath(name)})


# ---- The cell


def _given_axes(pairs: Sequence[str]) -> dict[str, Any]:
    """Read --cell. It may also give a cell's name or id."""
    given = {}
    for axis, values in parse_selector(pairs).items():
        if axis == TENSORFLOW.name:
            raise Problem("--cell tensorflow=… does not go with bisect; --old and --new give the versions")
        if len(values) > 1:
            raise Problem(f"--cell gives {axis} twice; bisect works in one cell, so give it once")
        given[axis] = values[0]
    return given


def _with_inherited_axes(given: dict[str, Any], matrix: Matrix | None, *, from_baseline: bool) -> dict[str, Any]:
    """Add the axes of the cell that was picked by its name or id, or else those of the baseline if that is asked."""
    own = dict(given)
    picks = []
    for key in (NAME, ID):
        if key in own:
            picks.append(f"{key}={own.pop(key)}")

    if picks and matrix is None:
        raise Problem(f"--cell {picks[0]} needs a matrix file; name it with --matrix")
    if matrix is None or not (picks or from_baseline):
        return own

    parent = matrix.pick_cells(picks)[0] if picks else matrix.baseline
    inherited = dict(parent.axes)
    for axis in AXES.values():
        if axis is TENSORFLOW or axis.name in own:
            for name in (axis.name, *axis.brings):
                inherited.pop(name, None)
    return inherited | own


def _grid(old: str, axes: dict[str, Any]) -> Grid:
    try:
        return Grid.model_validate({**axes, TENSORFLOW.name: old})
    except ValidationError as error:
        raise Problem(f"--cell {explain_invalid(error)}") from None


def _config(cases: list[CaseTable], grid: Grid, matrix: Matrix | None) -> Config:
    """Make a config of one cell. The user's matrix, if there is one, gives its `files`, hosts and limits."""
    keys: dict[str, Any] = {"cases": cases, "matrix": grid, "baseline": None, "cell": [], "accept": []}
    if matrix is None:
        return Config.model_validate(keys)
    return matrix.config.model_copy(update=keys)


def _one_cell(config: Config, folder: Path, platform: str, old: str) -> Matrix:
    try:
        return plan(config.model_copy(update={"cases": []}), folder, platform)
    except ImpossibleBaseline as problem:  # its own advice is about matrix files
        reason = problem.reason
    except Problem as problem:
        reason = str(problem)
    raise Problem(f"--old {old} cannot run in this cell: {reason}")


# ---- The modes


def modes_of(case: Case, asked: str | None) -> tuple[str, ...]:
    """List the case's first mode, which the others are compared with, and then those to follow."""
    if asked is None:
        return tuple(mode for mode in case.modes if not case.why_no_mode(mode))

    kind = kinds.KINDS[case.kind]
    known = [kind.own_mode] if kind.runs_as_written else list(modes.MODES)
    if kind.is_captured:
        known.append(modes.SCRIPT)
    if asked not in known:
        raise Problem(f"--mode {asked} is unknown; {nearest(asked, known)}")

    reason = case.why_no_mode(asked)
    if reason:
        raise Problem(f"--mode {asked} does not go with {case.name}: {reason}")

    if asked in (case.modes[0], modes.SCRIPT):
        return (asked,)
    return case.modes[0], asked
