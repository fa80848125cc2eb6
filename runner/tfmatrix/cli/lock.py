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
    from tfmatrix.plan.support import with_converters
    from tfmatrix.progress import ShownProgress
    from tfmatrix.store.cache import Cache

    matrix = options.matrix(args)
    cells = matrix.pick_cells(args.cell)
    context = BuildContext(matrix.folder, Cache(), ShownProgress())

    status = 0
    for environment in environments(with_converters(cells, matrix.cases)):
        try:
            lock = locks.obtain(environment, context, upgrade=args.upgrade)
        except Unsupported as reason:
            for cell in cells:
                if cell.environment == environment:
                    matrix.refuse_if_named(cell, str(reason))
            print(f"{environment}: unsupported: {reason}")
        except NotRun as reason:
            context.progress.say(f"tfmatrix: {environment}: {reason}")
            status = CANNOT
        else:
            print(locks.FOLDER / lock.name)
    return status
