"""Plan a whole matrix: its cases, its cells and its baseline."""

import fnmatch
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import axes, keras_backends, kinds, support
from tfmatrix.plan.cases import Case, find_cases
from tfmatrix.plan.cells import Cell, Environment
from tfmatrix.plan.expand import expand, pattern
from tfmatrix.plan.labels import labels
from tfmatrix.plan.matching import parse_selector, selects
from tfmatrix.plan.reading import read_config
from tfmatrix.plan.schema import AcceptTable, Config
from tfmatrix.worker.shared.machine import this_platform


@dataclass(frozen=True)
class Matrix:
    folder: Path  # paths are relative to it, and locks go below it
    config: Config
    cases: list[Case]
    cells: list[Cell]
    baseline: Cell
    named: list[Cell]  # those from [[cell]]
    accept: list[dict[str, Any]]  # the fields of each `store.documents.Accept`
    lock_folder: Path | None = None  # where new locks go instead, if `folder` has to stay as it is
    baseline_note: str = ""  # why the baseline is not the one that the file names

    def labels(self) -> dict[Cell, str]:
        texts = labels([cell.selectable for cell in self.cells])
        return dict(zip(self.cells, texts, strict=True))

    def refuse_if_named(self, cell: Cell, reason: str) -> None:
        """Refuse a cell that was asked for by itself and cannot exist. A combination from [matrix] need not exist."""
        if cell == self.baseline:
            role = "the baseline"
        elif cell in self.named:
            role = "the [[cell]]"
        else:
            return
        raise Problem(f"{role} {self.labels()[cell]} cannot exist: {reason}; change it in the matrix file")

    def pick_cells(self, pairs: Sequence[str]) -> list[Cell]:
        """Pick the cells that `--cell` asks for, or all if it was not given."""
        selector = parse_selector(pairs)
        cells = [cell for cell in self.cells if selects(selector, cell.selectable)]
        if not cells:
            raise Problem(f"--cell {' '.join(pairs)} matches no cell; `tfmatrix plan` lists them")
        return cells

    def pick_cases(self, names: Sequence[str]) -> list[Case]:
        """Pick the cases that `--case` asks for, or all if it was not given."""
        if not names:
            return list(self.cases)

        picked_names: set[str] = set()
        for name in names:
            matching = {case.name for case in self.cases if _is_called(case, name)}
            if not matching:
                known = [case.name for case in self.cases]
                raise Problem(f"--case {name} is not in the matrix; {nearest(name, known)}")
            picked_names |= matching
        return [case for case in self.cases if case.name in picked_names]


def _is_called(case: Case, name: str) -> bool:
    return name in (case.name, case.entry) or fnmatch.fnmatchcase(case.name, name)


def environments(cells: Sequence[Cell]) -> list[Environment]:
    """List the environments of those cells that can exist, each once."""
    needed = []
    for cell in cells:
        if not support.why_no_cell(cell):
            needed += [cell.environment.base, cell.environment]  # fixtures are frozen in the base
    return list(dict.fromkeys(needed))


def plan(config: Config, folder: Path, platform: str | None = None) -> Matrix:
    expansion = expand(config, folder, platform or this_platform())
    accept = [_accept_fields(table, folder) for table in config.accept]
    cases = find_cases(config, folder)
    _refuse_backend_in_env(expansion.cells, cases)
    return Matrix(
        folder=folder,
        config=config,
        cases=cases,
        cells=expansion.cells,
        baseline=expansion.baseline,
        named=expansion.named,
        accept=accept,
        baseline_note=expansion.note,
    )


def _refuse_backend_in_env(cells: Sequence[Cell], cases: Sequence[Case]) -> None:
    """The variable alone would bring neither the packages nor the label. Only a flat script can do without those."""
    has_only_flat_scripts = all(kinds.KINDS[case.kind].runs_as_written for case in cases)
    for cell in cells:
        backend = cell.settings[axes.ENV.name].get(keras_backends.VARIABLE)
        if backend not in (None, cell.environment.keras_backend) and not has_only_flat_scripts:
            raise Problem(
                f"env: {keras_backends.VARIABLE} has an axis of its own, which also installs the back end; "
                f"write {axes.KERAS_BACKEND.name} = {json.dumps(backend)} instead"
            )


def _accept_fields(table: AcceptTable, folder: Path) -> dict[str, Any]:
    return {
        "case": table.case,
        "reason": table.reason,
        "mode": table.mode,
        "against": table.against,
        "outputs": table.outputs,
        "limit": table.limit,
        "axes": pattern(table, folder),
    }


def load(path: Path, platform: str | None = None) -> Matrix:
    """Read a matrix file and plan it."""
    config = read_config(path)
    try:
        return plan(config, path.absolute().parent, platform)
    except Problem as problem:
        raise Problem(f"{path}: {problem}") from None
