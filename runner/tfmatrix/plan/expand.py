"""Turn [matrix], `exclude`, [[cell]] and `baseline` into a list of cells."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import axes, support
from tfmatrix.plan.axes import DEFAULT, HOST, KERAS, LOCAL, PACKAGES, PLATFORM, PYTHON, TENSORFLOW, AxisValues
from tfmatrix.plan.cells import NAME, Cell, Environment, Settings
from tfmatrix.plan.matching import matches
from tfmatrix.plan.schema import Axes, Config
from tfmatrix.plan.sources import source_of

MOST_CELLS = 1000
_FULLEST_PLATFORM = "linux/amd64"  # it has every release and every setting

# The values that a matrix file gives to one cell, by key. Unlike in AxisValues, `tensorflow` is still a table.
Given = dict[str, Any]

_AXES_IN_TENSORFLOW_TABLE = (KERAS.name, PYTHON.name)


class ImpossibleBaseline(Problem):
    """The baseline cannot exist. `reason` says why, without the advice about the matrix file."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the baseline cannot exist: {reason}; set `baseline` to another cell")
        self.reason = reason


@dataclass(frozen=True)
class Expansion:
    cells: list[Cell]
    baseline: Cell
    named: list[Cell]  # those from [[cell]] that can exist
    note: str = ""  # why the baseline is not the one that was asked for


def expand(config: Config, folder: Path, platform: str) -> Expansion:
    """List all the cells of a matrix. `platform` is for local cells that name none."""
    grid = _without_excluded(_grid(config, folder, platform), config, folder)
    wanted_baseline = pattern(config.baseline, folder) if config.baseline else {}

    # If the baseline is itself a [[cell]], each [[cell]] starts from the grid's first cell.
    asked_parent = _first_match(wanted_baseline, grid) or next(iter(grid))
    parent = _possible_here(asked_parent, grid[asked_parent], list(grid))

    cells_by_id = {cell.id: cell for cell in grid}
    given_by_id = {cell.id: given for cell, given in grid.items()}
    named = []
    for number, table in enumerate(config.cell, start=1):
        given = _inherited(grid[parent], _given(table))
        cell = _make_cell(given, config, folder, platform)
        _check_name(cell, number, cells_by_id)
        cells_by_id[cell.id] = cell
        given_by_id[cell.id] = given
        if not _lacks_only_here(cell, given):
            _check_possible(cell, number)
            named.append(cell)

    cells = list(cells_by_id.values())
    asked = _first_match(wanted_baseline, cells)
    if asked is None:
        raise Problem("baseline matches no cell; give it values that [matrix] or a [[cell]] has")
    baseline = _possible_here(asked, given_by_id[asked.id], cells)
    return Expansion(cells=cells, baseline=baseline, named=named, note=_note_on_baseline(asked, baseline))


def pattern(table: Axes, folder: Path) -> AxisValues:
    """Turn a table of axes into the values to match cells against."""
    wanted = _with_axes_of_tensorflow(_given(table))
    if TENSORFLOW.name in wanted:
        wanted[TENSORFLOW.name] = source_of(wanted[TENSORFLOW.name], folder).name
    if PACKAGES.name in wanted:
        wanted[PACKAGES.name] = sorted(wanted[PACKAGES.name])
    return wanted


def _given(table: Axes) -> Given:
    given = {}
    for key in (*axes.AXES, NAME):
        value = getattr(table, key, None)
        if value is not None:
            given[key] = value
    return given


def _with_axes_of_tensorflow(given: Given) -> Given:
    """Let a `keras` or `python` inside the tensorflow table win, since it is the more specific."""
    merged = dict(given)
    for name in _AXES_IN_TENSORFLOW_TABLE:
        value = getattr(given.get(TENSORFLOW.name), name, None)
        if value:
            merged[name] = value
    return merged


def _make_cell(given: Given, config: Config, folder: Path, local_platform: str) -> Cell:
    given = _with_axes_of_tensorflow(given)
    host = given.get(HOST.name, LOCAL)
    platform = given.get(PLATFORM.name, _platform_of_host(host, config, local_platform))
    python = given.get(PYTHON.name, DEFAULT)

    source = source_of(given[TENSORFLOW.name], folder, platform, None if python == DEFAULT else python)
    if python == DEFAULT:
        python = source.python or support.default_python(source.version)

    environment = Environment(
        tensorflow=source.name,
        version=source.version,
        keras=given.get(KERAS.name, DEFAULT),
        python=python,
        platform=platform,
        packages=tuple(sorted(given.get(PACKAGES.name, ()))),
        source=source.kind,
        content=source.content,
        path=source.path,
        keras_backend=given.get(axes.KERAS_BACKEND.name, axes.KERAS_BACKEND.default),
    )

    settings = {}
    for axis in axes.of_part(axes.Part.SETTING):
        if axis.name in given:
            settings[axis.name] = given[axis.name]
    return Cell(environment, Settings(**settings), host=host, name=given.get(NAME, ""))


def _platform_of_host(host: str, config: Config, local_platform: str) -> str:
    if host == LOCAL:
        return local_platform
    if host not in config.hosts:
        raise Problem(f"host: there is no [hosts.{host}] table; {nearest(host, [*config.hosts, LOCAL])}")

    return config.hosts[host].platform_beside(local_platform)


def _grid(config: Config, folder: Path, platform: str) -> dict[Cell, Given]:
    """Make a cell of every combination under [matrix]. Each comes with its values, for a [[cell]] to inherit."""
    choices = {}
    for name in axes.AXES:
        values = getattr(config.matrix, name, None)
        if values:
            choices[name] = values

    count = math.prod(map(len, choices.values())) + len(config.cell)
    if count > MOST_CELLS:
        raise Problem(f"matrix: {count} cells are over the limit of {MOST_CELLS}; vary some axes with [[cell]] instead")

    grid = {}
    for combination in itertools.product(*choices.values()):
        given = dict(zip(choices, combination, strict=True))
        grid[_make_cell(given, config, folder, platform)] = given
    return grid


def _without_excluded(grid: dict[Cell, Given], config: Config, folder: Path) -> dict[Cell, Given]:
    kept = dict(grid)
    for number, table in enumerate(config.matrix.exclude, start=1):
        wanted = pattern(table, folder)
        excluded = [cell for cell in grid if matches(wanted, cell.axes)]
        if not excluded:
            raise Problem(f"matrix.exclude[{number}] matches no cell of [matrix]; mend or remove it")
        for cell in excluded:
            kept.pop(cell, None)

    if not kept:
        raise Problem("matrix.exclude leaves no cell; narrow it")
    return kept


def _inherited(parent: Given, own: Given) -> Given:
    """Add the parent's values to those of a [[cell]], except for the axes that one of its own brings along."""
    inherited = _with_axes_of_tensorflow(parent)
    bare_tensorflow = inherited[TENSORFLOW.name].model_copy(update=dict.fromkeys(_AXES_IN_TENSORFLOW_TABLE))
    inherited[TENSORFLOW.name] = bare_tensorflow

    for axis in axes.AXES.values():
        if axis.name not in own:
            continue
        if axis is TENSORFLOW and own[axis.name] == bare_tensorflow:  # naming the same TensorFlow changes nothing
            continue
        for brought in axis.brings:
            inherited.pop(brought, None)
    return {**inherited, **own}


def _check_possible(cell: Cell, number: int) -> None:
    reason = support.why_no_cell(cell)
    if reason:
        raise Problem(f"cell[{number}] cannot exist: {reason}; set the axes that it should not take from the baseline")


def _check_name(cell: Cell, number: int, cells_by_id: dict[str, Cell]) -> None:
    key = f"cell[{number}]"
    if cell.name and any(other.name == cell.name for other in cells_by_id.values()):
        raise Problem(f"{key}.name: {cell.name} is taken; give each cell a name of its own")

    same = cells_by_id.get(cell.id)
    if same and same.name:
        raise Problem(f"{key} has the same axes as the cell {same.name}; change or remove it")


def _first_match(wanted: AxisValues, cells: Iterable[Cell]) -> Cell | None:
    for cell in cells:
        if matches(wanted, cell.selectable):
            return cell
    return None


# ---- A matrix that was written on another platform


def _lacks_only_here(cell: Cell, given: Given) -> bool:
    """Say whether a cell cannot exist merely because of the machine that the matrix happens to be run on."""
    if PLATFORM.name in given or cell.host != LOCAL or not support.why_no_cell(cell):
        return False
    elsewhere = dataclasses.replace(cell.environment, platform=_FULLEST_PLATFORM)
    return not support.why_no_cell(dataclasses.replace(cell, environment=elsewhere))


def _possible_here(asked: Cell, given: Given, cells: list[Cell]) -> Cell:
    """Give the cell itself, or if this platform lacks it, the one most like it among those that can exist."""
    possible = [cell for cell in cells if not support.why_no_cell(cell)]
    if not possible or not _lacks_only_here(asked, given):
        return asked

    def likeness(cell: Cell) -> tuple[bool, int]:
        shared = [name for name, value in cell.axes.items() if asked.axes[name] == value]
        return cell.environment == asked.environment, len(shared)

    return max(possible, key=likeness)


def _note_on_baseline(asked: Cell, baseline: Cell) -> str:
    if reason := support.why_no_cell(baseline):
        raise ImpossibleBaseline(reason)
    if baseline == asked:
        return ""
    return f"it is the baseline here, since the matrix's own cannot exist: {support.why_no_cell(asked)}"
