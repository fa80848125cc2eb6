"""tfmatrix plan"""

import argparse

from tfmatrix.cli import options


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    options.add_cases(parser)
    options.add_cells(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix.plan.listing import listing

    matrix = options.matrix(args)
    cells = matrix.pick_cells(args.cell)
    cases = matrix.pick_cases(args.case)
    print(listing(matrix, cells, cases))
    return 0
