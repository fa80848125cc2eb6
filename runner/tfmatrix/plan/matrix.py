"""A whole matrix, planned."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmatrix.errors import Problem, nearest
from tfmatrix.plan import support
from tfmatrix.plan.cases import Case, find_cases
from tfmatrix.plan.cells import Cell, Environment
from tfmatrix.plan.expand import expand, pattern
from tfmatrix.plan.labels import labels
from tfmatrix.plan.matching import parse_selector, selects
from tfmatrix.plan.reading import read_config
from tfmatrix.plan.schema import Config
from tfmatrix.worker.shared.machine import this_platform


@dataclass(frozen=True)
class Matrix:
    folder: Path  # paths are relative to it, and locks go below it
    config: Config
    cases: list[Case]
    cells: list[Cell]
    baseline: Cell
    named: list[Cell]  # those from [[cell]]
    accept: list[dict[str, Any]]

    def labels(self) -> dict[Cell, str]:
        return dict(zip(self.cells, labels([cell.selectable for cell in self.cells]), strict=True))

    def refuse_if_named(self, cell: Cell, reason: str) -> None:
        """A combination from [matrix] may turn out not to exist; a cell that was asked for by itself may not."""
        if cell == self.baseline or cell in self.named:
            role = "the baseline" if cell == self.baseline else "the [[cell]]"
            raise Problem(f"{role} {self.labels()[cell]} cannot exist: {reason}; change it in the matrix file")

    def pick_cells(self, pairs: Sequence[str]) -> list[Cell]:
        selector = parse_selector(pairs)
        cells = [cell for cell in self.cells if selects(selector, cell.selectable)]
        if not cells:
            raise Problem(f"--cell {' '.join(pairs)} matches no cell; `tfmatrix plan` lists them")
        return cells

    def pick_cases(self, names: Sequence[str]) -> list[Case]:
        def named(case: Case, name: str) -> bool:
            return name in (case.name, case.entry) or fnmatch.fnmatchcase(case.name, name)

        for name in names:
            if not any(named(case, name) for case in self.cases):
                raise Problem(f"--case {name} is not in the matrix; {nearest(name, (c.name for c in self.cases))}")
        return [case for case in self.cases if not names or any(named(case, name) for name in names)]


def environments(cells: Sequence[Cell]) -> list[Environment]:
    """Those that the possible ones among `cells` need."""
    return list(dict.fromkeys(cell.environment for cell in cells if not support.why_no_cell(cell)))


def plan(config: Config, folder: Path, platform: str | None = None) -> Matrix:
    cells, baseline, named = expand(config, folder, platform or this_platform())
    own = {"case", "reason", "mode", "against", "outputs", "limit"}
    accept = [{**{key: getattr(table, key) for key in own}, "axes": pattern(table, folder)} for table in config.accept]
    return Matrix(folder, config, find_cases(config, folder), cells, baseline, named, accept)


def load(path: Path, platform: str | None = None) -> Matrix:
    config = read_config(path)
    try:
        return plan(config, path.absolute().parent, platform)
    except Problem as problem:
        raise Problem(f"{path}: {problem}") from None
