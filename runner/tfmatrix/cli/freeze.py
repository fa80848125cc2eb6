"""tfmatrix freeze"""

import argparse
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.errors import Problem


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="give it to `run --fixtures`")
    options.add_backend(parser)
    options.add_cases(parser)
    options.add_cells(parser, "freeze only in cells that match")
    options.add_here(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix.execution.executor import open_executor
    from tfmatrix.execution.run import Run
    from tfmatrix.store import publish

    matrix = options.matrix(args)
    cases = [case for case in matrix.pick_cases(args.case) if case.kind != "script"]
    publish.check_ours(args.out, publish.FROZEN)
    with open_executor(matrix, options.backend(args), args.jobs) as executor:
        run = Run(executor, matrix.pick_cells(args.cell), cases)
        run.freeze({})
        frozen = run.fixtures.digests
        for name in dict.fromkeys(name for name, _ in run.fixtures.failures if name not in frozen):
            executor.progress.say(
                f"{name} builds in no cell, so it has no fixture: {run.fixtures.why_not(executor.cache, name)}"
            )
        if cases and not frozen:
            executor.machine(run.cells[0])  # raises the reason, if it lies with the cell
            raise Problem("no case could be frozen; mend the errors above")
        publish.publish_fixtures(frozen, executor.cache, args.out)
    print(f"Froze {len(frozen)} of {len(cases)} cases into {args.out}.")
    return 0
