"""tfmatrix compare"""

import argparse
import contextlib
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


def main(args: argparse.Namespace) -> int:
    from tfmatrix.judge.selection import Request, changes_for
    from tfmatrix.report.upgrade import as_json, markdown, table
    from tfmatrix.report.upgrade.model import Upgrade
    from tfmatrix.store.results import open_results

    if not args.new_results and not (args.old and args.new):
        example = "--old tensorflow=2.21.0 --new tensorflow=2.22.0"
        raise Problem(f"name two sides of one run, as in {example}, or two runs: OLD_RESULTS NEW_RESULTS")
    with contextlib.ExitStack() as stack:
        old = stack.enter_context(open_results(args.results))
        new = stack.enter_context(open_results(args.new_results)) if args.new_results else old
        changes = changes_for(old, new, Request(args.old, args.new, args.cell, args.case, args.mode))
        names = [
            " ".join([*([str(path)] if args.new_results else []), *picked])
            for path, picked in ((args.results, args.old), (args.new_results, args.new))
        ]
        upgrade = Upgrade(changes, (names[0], names[1]))
        if args.format == "table":
            sys.stdout.write(table.render(upgrade, formats.terminal()[0]))
        else:
            sys.stdout.write((as_json if args.format == "json" else markdown).render(upgrade))
    return FAILED if changes.fails else 0
