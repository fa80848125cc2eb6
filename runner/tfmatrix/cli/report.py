"""tfmatrix report"""

import argparse
import sys

from tfmatrix.cli import options
from tfmatrix.cli.main import FAILED
from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    options.add_results(parser)
    parser.add_argument("--format", choices=formats.FORMATS, default="table", help="default: table")
    options.add_verbose(parser)
    parser.add_argument("--check", action="store_true", help="exit 1 if a verdict fails, as `run` does")


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api

    with api.load(args.results) as report:
        sys.stdout.write(formats.render(report, args.format, args.verbose))
    if args.check and (report.fails or report.judged_nothing):
        return FAILED
    return 0
