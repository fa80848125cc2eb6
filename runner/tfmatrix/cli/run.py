"""tfmatrix run"""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tfmatrix.cli import options
from tfmatrix.cli.main import FAILED, INTERRUPTED
from tfmatrix.errors import Problem
from tfmatrix.report import formats

if TYPE_CHECKING:
    from tfmatrix.execution.executor import Executor
    from tfmatrix.execution.run import Run
    from tfmatrix.report.model import Report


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


def _judged(run: "Run", args: argparse.Namespace) -> tuple["Report", str, str]:
    """The report, what to print of it, and its table.md."""
    from tfmatrix.judge.rows import figures_of, judge
    from tfmatrix.report import markdown
    from tfmatrix.report.model import Report
    from tfmatrix.store.figures import keep_figures
    from tfmatrix.store.results import Results

    with run.executor.progress.doing("judging", slow=False):
        results = Results(run.manifest(os.path.relpath(args.matrix, args.out)), run.executor.cache)
        report = Report(results, judge(results))
        keep_figures(results.store, figures_of(report.rows))
        return report, formats.render(report, args.format), markdown.render(report)


def _keep(executor: "Executor", report: "Report", table: str, out: Path) -> None:
    from tfmatrix.store import publish
    from tfmatrix.store.results import MANIFEST

    if report.judged_nothing and (out / MANIFEST).exists():
        executor.progress.say(f"The earlier results in {out} were kept.")
        return
    if any(row.verdict == "not-run" for row in report.rows) and (previous := publish.keep_previous(out)):
        executor.progress.say(f"This run is incomplete, so the earlier results were kept in {previous}.")
    publish.publish(
        report.results.manifest, executor.cache, [row.comparison.figures_key for row in report.rows], out, table
    )
    executor.progress.say(
        f"Ran {executor.ran} arms and reused {executor.reused}. The table is in {out / publish.TABLE}."
    )


def main(args: argparse.Namespace) -> int:
    from tfmatrix.execution.executor import open_executor
    from tfmatrix.execution.run import Run
    from tfmatrix.store import publish

    matrix = options.matrix(args)
    cells, cases = matrix.pick_cells(args.cell), matrix.pick_cases(args.case)
    publish.check_ours(args.out)
    with open_executor(matrix, options.backend(args), args.jobs, args.fresh) as executor:
        given = (
            publish.import_fixtures(args.fixtures, [case.name for case in cases], executor.cache)
            if args.fixtures
            else {}
        )
        for case in cases if args.fixtures else ():
            if case.name not in given and case.kind != "script":
                executor.progress.say(f"{args.fixtures} has no fixture for {case.name}, so it gets its own.")
        run = Run(executor, cells, cases)
        run.perform(given)
        report, printed, table = run.despite_ctrl_c(lambda: _judged(run, args))
        executor.progress.close()
        sys.stdout.write(printed)
        sys.stdout.flush()
        run.despite_ctrl_c(lambda: _keep(executor, report, table, args.out))
    if run.interrupted:
        return INTERRUPTED
    if report.judged_nothing:
        raise Problem(f"nothing could be judged: {report.rows[0].comparison.reason}")
    return FAILED if report.fails else 0
