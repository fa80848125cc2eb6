"""tfmatrix merge"""

import argparse
import sys
from pathlib import Path

from tfmatrix.cli import options
from tfmatrix.report import formats


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "parts", nargs="+", type=Path, metavar="RESULTS", help="folders or zips; the first names the baseline"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", choices=formats.FORMATS, default="table", help="of what is printed; default: table")
    options.add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from tfmatrix import api

    with api.merge(args.parts, args.out) as report:
        sys.stdout.write(formats.render(report, args.format, args.verbose))
    return 0
