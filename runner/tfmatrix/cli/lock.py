"""tfmatrix lock"""

import argparse

from tfmatrix.cli import options
from tfmatrix.cli.main import CANNOT
from tfmatrix.errors import NotRun, Unsupported


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_cells(parser)
    parser.add_argument("--upgrade", action="store_true", help="resolve again, even where there is a lock")


def main(args: argparse.Namespace) -> int:
    from tfmatrix.environments import locks
    from tfmatrix.environments.context import BuildContext
    from tfmatrix.plan.matrix import environments
    from tfmatrix.progress import Progress
    from tfmatrix.store.cache import Cache

    matrix, status, progress = options.matrix(args), 0, Progress()
    cells = matrix.pick_cells(args.cell)
    for environment in environments(cells):
        try:
            print(
                locks.FOLDER
                / locks.obtain(environment, BuildContext(matrix.folder, Cache(), progress), args.upgrade).name
            )
        except Unsupported as reason:
            for cell in (cell for cell in cells if cell.environment == environment):
                matrix.refuse_if_named(cell, str(reason))
            print(f"{environment}: unsupported: {reason}")
        except NotRun as reason:
            progress.say(f"tfmatrix: {environment}: {reason}")
            status = CANNOT
    return status
