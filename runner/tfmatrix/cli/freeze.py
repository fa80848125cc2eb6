"""tfmatrix freeze"""

import argparse
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.progress import ShownProgress


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="give it to `run --fixtures`")
    options.add_backend(parser)
    options.add_script_options(parser)
    options.add_refreeze(parser)
    options.add_closer(parser, "also keep what the second looks of several runs or shards must share")
    options.add_cases(parser)
    options.add_cells(parser, "freeze only in cells that match")
    options.add_here(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api

    matrix = options.matrix(args)
    with ShownProgress() as progress:
        cases = api.freeze(
            matrix, args.out, cells=args.cell, cases=args.case, options=options.execution(args), progress=progress
        )
    print(f"Froze {len(cases.frozen)} of {len(cases.wanted)} cases into {args.out}.")
    return 0
