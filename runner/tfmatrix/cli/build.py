"""tfmatrix build"""

import argparse

from tfmatrix.cli import options
from tfmatrix.cli.main import CANNOT
from tfmatrix.errors import NotRun, Unsupported


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_backend(parser)
    options.add_cells(parser)
    options.add_here(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix.execution.executor import open_executor
    from tfmatrix.execution.limiter import in_parallel
    from tfmatrix.execution.run import lock_all
    from tfmatrix.plan import support
    from tfmatrix.plan.cells import Cell

    matrix = options.matrix(args)
    cells = {(c.environment, c.host): c for c in matrix.pick_cells(args.cell) if not support.why_no_cell(c)}.values()
    with open_executor(matrix, options.backend(args), args.jobs) as executor:

        def build(cell: Cell) -> tuple[bool, str]:
            try:
                return True, f"ready ({executor.runtime(cell).backend})"
            except Unsupported as reason:
                return True, f"unsupported: {reason}"
            except NotRun as reason:
                return False, f"failed: {reason}"

        lock_all(executor, list(cells))
        outcomes = in_parallel(build, cells, args.jobs or 2)
    for cell, (_, text) in zip(cells, outcomes, strict=True):
        print(f"{cell.environment}{f', on {cell.host}' if cell.host in matrix.config.hosts else ''}: {text}")
    return 0 if all(built for built, _ in outcomes) else CANNOT
