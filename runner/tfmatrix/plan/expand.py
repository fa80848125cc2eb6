"""From [matrix], `exclude`, [[cell]] and `baseline` to a list of cells."""

import functools
import itertools
import math
import re
from pathlib import Path
from typing import Any

from tfmatrix import digests
from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import support
from tfmatrix.plan.axes import LOCAL, AxisValues
from tfmatrix.plan.cells import Cell, Environment, Settings
from tfmatrix.plan.matching import matches
from tfmatrix.plan.reading import read_text
from tfmatrix.plan.schema import Axes, Config, NamedAxes, TensorFlowTable

MOST_CELLS = 1000
_PIN = re.compile(
    r"(?im)^\s*(?:tensorflow(?:[-_](?:cpu|gpu|macos|cpu[-_]aws))?|tf[-_]nightly\S*?)(?:\[.*\])?\s*===?\s*(\d[\w.]*)"
)


@functools.cache
def _wheel_digest(path: Path, changed: int) -> str:
    return digests.of_file(path)


def _source(table: TensorFlowTable, folder: Path) -> dict[str, Any]:
    """The fields of an Environment that say where its TensorFlow comes from."""
    if table.version:
        return {"tensorflow": table.version, "version": table.version}
    key, written = ("wheel", table.wheel) if table.wheel else ("requirements", table.requirements)
    path = folder / Path(str(written)).expanduser()
    if not path.is_file():
        raise Problem(f"tensorflow.{key}: {written} does not exist; paths are relative to the matrix file")
    if table.wheel:
        parts = path.name.split("-")
        if path.suffix != ".whl" or len(parts) < 5:
            raise Problem(f"tensorflow.wheel: {path.name} is not named like a wheel; keep the name that the build gave")
        content, tag = _wheel_digest(path, path.stat().st_mtime_ns), re.fullmatch(r"cp3(\d+)", parts[-3])
        found = {"tensorflow": f"{parts[1]}+wheel.{content[:8]}", "version": parts[1]}
        found |= {"python": f"3.{tag[1]}"} if tag else {}
    else:
        text = read_text(path)
        if not (pin := _PIN.search(text)):
            raise Problem(f"tensorflow.requirements: {written} has no line such as tensorflow==2.15.1; add the pin")
        inside = path.resolve().is_relative_to(folder.resolve())
        name = path.resolve().relative_to(folder.resolve()).as_posix() if inside else path.name
        content, found = digests.of_bytes(text.encode()), {"tensorflow": name, "version": pin[1]}
    return {**found, "source": key, "content": content, "path": path}


def _given(table: Axes) -> dict[str, Any]:
    return {key: value for key in NamedAxes.model_fields if (value := getattr(table, key, None)) is not None}


def _with_table_axes(given: dict[str, Any]) -> dict[str, Any]:
    """A `keras` or `python` inside the tensorflow table is the more specific."""
    inner = {key: getattr(given.get("tensorflow"), key, None) for key in ("keras", "python")}
    return {**given, **{key: value for key, value in inner.items() if value}}


def pattern(table: Axes, folder: Path) -> AxisValues:
    """A table of axes, as values to match cells against."""
    wanted = _with_table_axes(_given(table))
    if "tensorflow" in wanted:
        wanted["tensorflow"] = _source(wanted["tensorflow"], folder)["tensorflow"]
    if "packages" in wanted:
        wanted["packages"] = sorted(wanted["packages"])
    return wanted


def _cell(given: dict[str, Any], config: Config, folder: Path, platform: str) -> Cell:
    given = _with_table_axes(given)
    source, host = _source(given["tensorflow"], folder), given.get("host", LOCAL)
    if host != LOCAL:
        if host not in config.hosts:
            raise Problem(f"host: there is no [hosts.{host}] table; {nearest(host, [*config.hosts, LOCAL])}")
        platform = config.hosts[host].platform or f"linux/{platform.split('/')[1]}"
    python = source.pop("python", None) or support.default_python(source["version"])
    environment = Environment(
        **source,
        keras=given.get("keras", "default"),
        python=python if given.get("python", "default") == "default" else given["python"],
        platform=given.get("platform", platform),
        packages=tuple(sorted(given.get("packages", ()))),
    )
    settings = {name: given[name] for name in Settings() if name in given}
    return Cell(environment, Settings(**settings), host, given.get("name", ""))


def _grid(config: Config, folder: Path, platform: str) -> dict[Cell, dict[str, Any]]:
    axes = {key: values for key in Axes.model_fields if (values := getattr(config.matrix, key))}
    count = math.prod(map(len, axes.values())) + len(config.cell)
    if count > MOST_CELLS:
        raise Problem(f"matrix: {count} cells are over the limit of {MOST_CELLS}; vary some axes with [[cell]] instead")
    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    every = {_cell(given, config, folder, platform): given for given in combinations}
    cells = dict(every)
    for number, table in enumerate(config.matrix.exclude, 1):
        wanted = pattern(table, folder)
        excluded = {cell for cell in every if matches(wanted, cell.axes)}
        if not excluded:
            raise Problem(f"matrix.exclude[{number}] matches no cell of [matrix]; mend or remove it")
        cells = {cell: given for cell, given in cells.items() if cell not in excluded}
    if not cells:
        raise Problem("matrix.exclude leaves no cell; narrow it")
    return cells


def _inherited(baseline: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    kept = _with_table_axes(baseline)
    kept["tensorflow"] = kept["tensorflow"].model_copy(update={"keras": None, "python": None})
    follows = {"tensorflow": ("keras", "python"), "host": ("platform",), "platform": ("host",)}
    dropped = {axis for changed, axes in follows.items() if changed in given for axis in axes}
    if given.get("tensorflow") == kept["tensorflow"]:
        dropped -= {"keras", "python"}
    return {**{key: value for key, value in kept.items() if key not in dropped}, **given}


def expand(config: Config, folder: Path, platform: str) -> tuple[list[Cell], Cell, list[Cell]]:
    """All cells, the baseline, and those from [[cell]]. `platform` is for local cells that name none."""
    grid = _grid(config, folder, platform)
    wanted = pattern(config.baseline, folder) if config.baseline else {}
    parent = next((cell for cell in grid if matches(wanted, cell.selectable)), next(iter(grid)))
    cells, named = {cell.id: cell for cell in grid}, []
    for number, table in enumerate(config.cell, 1):
        cell = _cell(_inherited(grid[parent], _given(table)), config, folder, platform)
        if reason := support.why_no_cell(cell):
            raise Problem(
                f"cell[{number}] cannot exist: {reason}; set the axes that it should not take from the baseline"
            )
        if cell.name and any(other.name == cell.name for other in cells.values()):
            raise Problem(f"cell[{number}].name: {cell.name} is taken; give each cell a name of its own")
        if cell.id in cells and cells[cell.id].name:
            raise Problem(f"cell[{number}] has the same axes as the cell {cells[cell.id].name}; change or remove it")
        cells[cell.id] = cell
        named.append(cell)
    baseline = next((cell for cell in cells.values() if matches(wanted, cell.selectable)), None)
    if baseline is None:
        raise Problem("baseline matches no cell; give it values that [matrix] or a [[cell]] has")
    if reason := support.why_no_cell(baseline):
        raise Problem(f"the baseline cannot exist: {reason}; set `baseline` to another cell")
    return list(cells.values()), baseline, named
