"""tfmatrix build"""

import argparse
import dataclasses

from tfmatrix.cli import options
from tfmatrix.cli.main import CANNOT
from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.progress import ShownProgress


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_backend(parser)
    options.add_cells(parser)
    options.add_here(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix.execution.building import build_all
    from tfmatrix.execution.executor import open_executor
    from tfmatrix.plan.support import with_converters

    matrix = options.matrix(args)
    cells = with_converters(matrix.pick_cells(args.cell), matrix.cases)
    # No case runs, so the shell need not have their variables.
    matrix = dataclasses.replace(matrix, cases=[], config=matrix.config.model_copy(update={"pass_env": []}))
    with ShownProgress() as progress, open_executor(matrix, options.execution(args), progress) as executor:
        outcomes = build_all(executor, cells)

    status = 0
    for cell, outcome in outcomes.items():
        name = str(cell.environment)
        if cell.host in matrix.config.hosts:
            name += f", on {cell.host}"
        if isinstance(outcome, Unsupported):
            print(f"{name}: unsupported: {outcome}")
        elif isinstance(outcome, NotRun):
            print(f"{name}: failed: {outcome}")
            status = CANNOT
        else:
            print(f"{name}: ready ({outcome.backend})")
    return status
