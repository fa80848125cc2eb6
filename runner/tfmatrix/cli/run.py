"""tfmatrix run"""

import argparse
import sys
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.cli.main import FAILED, INTERRUPTED
from tfmatrix.errors import Problem
from tfmatrix.progress import ShownProgress
from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    parser.add_argument("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    options.add_backend(parser)
    options.add_script_options(parser)
    parser.add_argument("--fresh", action="store_true", help="run every arm again; environments and fixtures are kept")
    options.add_refreeze(parser)
    parser.add_argument(
        "--fixtures", type=Path, metavar="DIR", help="start from those of `freeze` or of earlier results"
    )
    options.add_closer(parser)
    parser.add_argument("--cost", action="store_true", help="measure each step's time and memory")
    options.add_verbose(parser)
    options.add_cases(parser)
    options.add_cells(parser)
    options.add_here(parser)
    parser.add_argument("--format", choices=formats.FORMATS, default="table", help="of what is printed; default: table")


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api
    from tfmatrix.report.model import Report

    matrix = options.matrix(args)
    with ShownProgress() as progress:

        def show(report: Report) -> None:
            text = formats.render(report, args.format, args.verbose)
            progress.close()
            sys.stdout.write(text)
            sys.stdout.flush()

        finished = api.run(
            matrix,
            args.matrix,
            args.out,
            cells=args.cell,
            cases=args.case,
            fixtures=args.fixtures,
            options=options.execution(args),
            progress=progress,
            on_report=show,
        )

    report = finished.report
    if finished.interrupted:
        return INTERRUPTED
    if report.judged_nothing:
        raise Problem(f"nothing could be judged: {report.rows[0].comparison.reason}")
    return FAILED if report.fails else 0
