"""tfmatrix bisect"""

import argparse
import functools
import json
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.progress import ShownProgress


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="a file, a built-in case, or a case of the matrix")
    parser.add_argument("--old", required=True, metavar="VERSION", help="a release with the old behaviour")
    parser.add_argument("--new", required=True, metavar="VERSION", help="a later one, or nightly")
    parser.add_argument("--mode", metavar="MODE", help="default: the first of the case's modes that changed")
    options.add_cells(parser, "the settings to run with")
    parser.add_argument("--matrix", type=Path, metavar="PATH", help="default: matrix.toml, if there is one")
    options.add_backend(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")


def main(args: argparse.Namespace) -> int:
    from tfmatrix.diagnose import bisect_plan
    from tfmatrix.diagnose.bisect import bisect
    from tfmatrix.execution.executor import open_executor
    from tfmatrix.plan.matching import parse_selector
    from tfmatrix.report.table import wrapped
    from tfmatrix.store.documents import FORMAT

    span = bisect_plan.checked_version(args.old, "--old"), bisect_plan.checked_version(args.new, "--new")
    if not args.matrix and Path("matrix.toml").exists():
        args.matrix = Path("matrix.toml")
    own = options.matrix(args) if args.matrix else None
    matrix = bisect_plan.planned(args.case, span[0], args.cell, own, options.default_platform(args))
    pins_python = parse_selector(args.cell).get("python", ["default"]) != ["default"]
    cell_at = functools.partial(bisect_plan.at_release, matrix.baseline, pins_python=pins_python)
    with ShownProgress() as progress, open_executor(matrix, options.execution(args), progress) as executor:
        executor.progress.say(
            wrapped(f"Bisecting {matrix.cases[0].name} from [{matrix.labels()[matrix.baseline]}].", 80)
        )
        found = bisect(executor, cell_at, span, args.mode)
    body = {"format": FORMAT, "case": matrix.cases[0].name, "summary": found.text, **found.data}
    print(json.dumps(body, indent=2) if args.format == "json" else wrapped(found.text, 80))
    return 0
