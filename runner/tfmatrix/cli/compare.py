"""tfmatrix compare"""

import argparse
import sys
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.cli.main import FAILED
from tfmatrix.errors import Problem
from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_results(parser)
    parser.add_argument(
        "new_results", nargs="?", type=Path, metavar="NEW_RESULTS", help="a later run, to hold against the first"
    )
    for side in ("old", "new"):
        text = f"the cells of the {side} side; with two runs, the default is all of them"
        parser.add_argument(f"--{side}", nargs="+", action="extend", default=[], metavar="AXIS=VALUE", help=text)
    options.add_cases(parser)
    parser.add_argument("--mode", nargs="+", action="extend", default=[], help="only these modes")
    options.add_cells(parser, "only the cells that match, on both sides")
    parser.add_argument("--format", choices=("table", "markdown", "json"), default="table", help="default: table")
    options.add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api
    from tfmatrix.judge.selection import Request
    from tfmatrix.report.upgrade import as_json, markdown, table

    if not args.new_results and not (args.old and args.new):
        example = "--old tensorflow=2.21.0 --new tensorflow=2.22.0"
        raise Problem(f"name two sides of one run, as in {example}, or two runs: OLD_RESULTS NEW_RESULTS")

    request = Request(old=args.old, new=args.new, cells=args.cell, cases=args.case, modes=args.mode)
    with api.compare(args.results, args.new_results, request) as upgrade:
        if args.format == "table":
            width, colour = formats.terminal()
            sys.stdout.write(table.render(upgrade, width, colour, args.verbose))
        elif args.format == "markdown":
            sys.stdout.write(markdown.render(upgrade, args.verbose))
        else:
            sys.stdout.write(as_json.render(upgrade))
    return FAILED if upgrade.changes.fails else 0
