"""tfmatrix plan"""

import argparse
import textwrap

from tfmatrix.cli import options


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_cases(parser)
    options.add_cells(parser)


def _item(text: str) -> None:
    print(textwrap.fill(text, 80, initial_indent="  ", subsequent_indent="      ", break_on_hyphens=False))


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan import support
    from tfmatrix.plan.matrix import environments

    matrix = options.matrix(args)
    cells, cases, labels = matrix.pick_cells(args.cell), matrix.pick_cases(args.case), matrix.labels()
    modes, arms = list(dict.fromkeys(mode for case in cases for mode in case.modes)), 0
    print(f"Environments ({len(environments(cells))})")
    for environment in environments(cells):
        _item(str(environment))
    print(f"Cells ({len(cells)})")
    for cell in cells:
        if reason := support.why_no_cell(cell):
            _item(f"{labels[cell]}: unsupported: {reason}")
            continue
        lacking = [f": {mode} is unsupported: {why}" for mode in modes if (why := support.why_no_mode(cell, mode))]
        _item(labels[cell] + (" (baseline)" if cell == matrix.baseline else "") + "".join(lacking))
        arms += sum(not (support.why_no_mode(cell, m) or case.why_no_mode(m)) for case in cases for m in case.modes)
    print(f"Cases ({len(cases)})")
    for case in cases:
        _item(
            f"{case.name}: "
            + ", ".join(f"{m} (unsupported: {why})" if (why := case.why_no_mode(m)) else m for m in case.modes)
        )
    print(f"{arms} arms")
    return 0
