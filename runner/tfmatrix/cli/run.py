"""tfmatrix run"""

import argparse
import os
import sys
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.cli.main import FAILED, INTERRUPTED
from tfmatrix.errors import Problem
from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_matrix(parser)
    parser.add_argument("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    options.add_backend(parser)
    parser.add_argument("--fresh", action="store_true", help="run every arm again; environments and fixtures are kept")
    parser.add_argument(
        "--fixtures", type=Path, metavar="DIR", help="start from those of `freeze` or of earlier results"
    )
    options.add_cases(parser)
    options.add_cells(parser)
    options.add_here(parser)
    parser.add_argument("--format", choices=formats.FORMATS, default="table", help="of what is printed; default: table")


def main(args: argparse.Namespace) -> int:
    from tfmatrix.judge.rows import judge
    from tfmatrix.report import markdown
    from tfmatrix.report.model import Report
    from tfmatrix.run.lab import open_lab
    from tfmatrix.run.pipeline import Run
    from tfmatrix.store import publish
    from tfmatrix.store.results import MANIFEST, Results

    matrix = options.matrix(args)
    cells, cases = matrix.pick_cells(args.cell), matrix.pick_cases(args.case)
    publish.check_ours(args.out)
    with open_lab(matrix, options.backend(args), args.jobs, args.fresh) as lab:
        given = (
            publish.import_fixtures(args.fixtures, [case.name for case in cases], lab.cache) if args.fixtures else {}
        )
        for case in cases if args.fixtures else ():
            if case.name not in given and case.kind != "script":
                lab.progress.say(f"{args.fixtures} has no fixture for {case.name}, so it gets its own.")
        run = Run(lab, cells, cases)
        run.perform(given)
        with lab.progress.doing("judging", slow=False):
            results = Results(run.manifest(os.path.relpath(args.matrix, args.out)), lab.cache)
            report = Report(results, judge(results, keep=True))
            printed, table = formats.render(report, args.format), markdown.render(report)
        lab.progress.close()
        sys.stdout.write(printed)
        sys.stdout.flush()
        if report.judged_nothing and (args.out / MANIFEST).exists():
            lab.progress.say(f"The earlier results in {args.out} were kept.")
        else:
            incomplete = any(row.verdict == "not-run" for row in report.rows)
            if incomplete and (previous := publish.keep_previous(args.out)):
                lab.progress.say(f"This run is incomplete, so the earlier results were kept in {previous}.")
            publish.publish(
                results.manifest, lab.cache, (row.comparison.figures_key for row in report.rows), args.out, table
            )
            lab.progress.say(f"Ran {lab.ran} arms and reused {lab.reused}. The table is in {args.out / publish.TABLE}.")
    if run.interrupted:
        return INTERRUPTED
    if report.judged_nothing:
        raise Problem(f"nothing could be judged: {report.rows[0].comparison.reason}")
    return FAILED if report.fails else 0
