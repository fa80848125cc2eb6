"""List the environments, cells and cases that a run would have."""

import textwrap
from collections.abc import Sequence

from tfmatrix.plan import support
from tfmatrix.plan.cases import Case
from tfmatrix.plan.cells import Cell
from tfmatrix.plan.matrix import Matrix, environments

_WIDTH = 80


def listing(matrix: Matrix, cells: Sequence[Cell], cases: Sequence[Case]) -> str:
    """Describe the part of `matrix` that has these cells and cases."""
    labels = matrix.labels()
    modes = _modes_of(cases)

    environment_items = [str(environment) for environment in environments(support.with_converters(cells, cases))]
    cell_items = []
    for cell in cells:
        cell_items.append(_cell_item(cell, labels[cell], modes, is_baseline=cell == matrix.baseline))
    case_items = [_case_item(case) for case in cases]

    parts = [
        _section("Environments", environment_items),
        _section("Cells", cell_items),
        _section("Cases", case_items),
        f"{_count_arms(cells, cases)} arms",
    ]
    if matrix.baseline_note:
        parts.append(textwrap.fill(f"Note, {labels[matrix.baseline]}: {matrix.baseline_note}.", _WIDTH))
    return "\n".join(parts)


def _section(title: str, items: Sequence[str]) -> str:
    lines = [f"{title} ({len(items)})"]
    for item in items:
        lines.append(
            textwrap.fill(item, _WIDTH, initial_indent="  ", subsequent_indent=" " * 6, break_on_hyphens=False)
        )
    return "\n".join(lines)


def _modes_of(cases: Sequence[Case]) -> list[str]:
    modes: list[str] = []
    for case in cases:
        modes += case.modes
    return list(dict.fromkeys(modes))


def _cell_item(cell: Cell, label: str, modes: Sequence[str], *, is_baseline: bool) -> str:
    reason = support.why_no_cell(cell)
    if reason:
        return f"{label}: unsupported: {reason}"

    text = label
    if is_baseline:
        text += " (baseline)"
    for mode in modes:
        reason = support.why_no_mode(cell, mode)
        if reason:
            text += f": {mode} is unsupported: {reason}"
    return text


def _case_item(case: Case) -> str:
    modes = []
    for mode in case.modes:
        reason = case.why_no_mode(mode)
        if reason:
            modes.append(f"{mode} (unsupported: {reason})")
        else:
            modes.append(mode)
    return f"{case.name}: {', '.join(modes)}"


def _count_arms(cells: Sequence[Cell], cases: Sequence[Case]) -> int:
    count = 0
    for cell in cells:
        for case in cases:
            for mode in case.modes:
                if not support.why_no_arm(cell, case, mode):
                    count += 1
    return count
